# Inflates compressed debug info some three times faster than libelf does with zlib.
$(call optional_module,LIBDEFLATE,libdeflate)
