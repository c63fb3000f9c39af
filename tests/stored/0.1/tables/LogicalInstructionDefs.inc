{"VTofuF32", "an example", 2, true, "Vector Arithmetic", true, false, false, "IF_Commutative"},
{"VTwice", "v_add_nc_u32", "x + x", 1, true, "Vector Arithmetic", false, false, false, false},
