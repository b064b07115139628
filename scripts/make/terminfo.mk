# Builds a few terminal descriptions into the binary, for machines that have none installed.

BUILT_IN_TERMINALS := xterm-256color xterm screen-256color screen tmux-256color tmux linux vt100

$(BUILD)/generated/terminals.inc: scripts/make/terminfo.mk
	@mkdir -p $(@D)
	@for name in $(BUILT_IN_TERMINALS); do \
		infocmp -0 -Q2 -q -x $$name 2>/dev/null | sed -n "s/^b64:.*/{\"$$name\", \"TERMINFO=&\"},/p"; \
	done > $@

$(BUILD)/src/ui/term/description.o: $(BUILD)/generated/terminals.inc
