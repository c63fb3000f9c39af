"""Seeded damage to text and to bytes."""

import re

TOKEN = re.compile(r"[\w.]+|\s+|.")
NUMBERS = [0, 1, -1, 3, 63, 64, 255, 256, 1025, 65536, 2**31, 2**32, 2**63, 2**64, -(2**63), 10**30]
ODDITIES = [
    *"\"'\\()[]{}<>,:;@%#=-|*/\n\0é٣²\u2028",
    '""',
    "1e999",
    "nan",
    "0x",
    "0.5",
    "true",
    "[]",
    "{}",
    "/*",
]


def text(random, original):
    for _ in range(random.choice([1, 1, 2, 4])):
        pieces = original.splitlines(keepends=True) if random.random() < 0.2 else TOKEN.findall(original)
        original = "".join(_changed(random, pieces or [""]))
    return original


def _changed(random, pieces):
    places = [index for index, piece in enumerate(pieces) if not piece.isspace()] or [0]
    numbers = [index for index in places if pieces[index][:1].isdigit()]
    at, other = random.choice(places), random.choice(places)
    match random.randrange(8):
        case 0:
            del pieces[at : at + random.choice([1, 1, 3, 20])]
        case 1:
            pieces.insert(at, pieces[other])
        case 2:
            pieces[at], pieces[other] = pieces[other], pieces[at]
        case 3:
            pieces[at] = pieces[other]
        case 4:
            pieces[at : at + random.randrange(2)] = [random.choice(ODDITIES)]
        case 5:
            pieces[at] *= random.choice([2, 5000])
        case _:
            pieces[random.choice(numbers or places)] = str(random.choice(NUMBERS))
    return pieces


def binary(random, original):
    data = bytearray(original)
    places = [index for index, byte in enumerate(data) if byte]  # much of an object is padding
    for _ in range(random.choice([1, 1, 2, 8])):
        at = random.choice(places)
        if random.random() < 0.5:
            data[at] ^= 1 << random.randrange(8)
        else:
            width = random.choice([1, 2, 4, 8])
            at -= at % width
            data[at : at + width] = (random.choice(NUMBERS) % 256**width).to_bytes(width, "little")
    return bytes(data[: random.randrange(len(data))] if random.random() < 0.05 else data)
