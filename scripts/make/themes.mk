# Builds the files of themes/ into the binary, as rows of {theme, key, value}.

THEME_FILES := $(sort $(wildcard themes/*.theme))

$(BUILD)/generated/themes.inc: $(THEME_FILES) themes
	@mkdir -p $(@D)
	@for file in $(THEME_FILES); do \
		sed -n "s/^\([a-z]*\) *= *\(.*\)/{\"$$(basename $$file .theme)\", \"\1\", \"\2\"},/p" $$file; \
	done > $@

$(BUILD)/src/ui/theme/theme.o: $(BUILD)/generated/themes.inc
