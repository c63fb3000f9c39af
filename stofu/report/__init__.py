"""The cost report: its figures, and their forms as text and as a web page."""
