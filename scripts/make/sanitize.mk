# The end-to-end tests against sanitized builds. tests/harness/sanitizers.py collects the reports.

SANITIZERS_address := address,undefined
SANITIZERS_thread := thread
FOLDER_address := sanitized
FOLDER_thread := thread

# GCC's shared UBSan ignores log_path when it runs beside ASan.
ifneq ($(findstring undefined,$(SANITIZE)),)
$(BUILD)/ptop: LDLIBS += $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan)
endif

.PHONY: test-sanitized test-address test-thread
test-sanitized: ## run the end-to-end tests under ASan and UBSan, then under TSan
	@$(MAKE) --no-print-directory -k -j1 test-address test-thread

test-address test-thread: test-%:
	@scripts/packages.sh install build test
	@$(SUBMAKE) BUILD=$(BUILD)/$(FOLDER_$*) SANITIZE=$(SANITIZERS_$*) CFLAGS='-O1 -g1' all
	@PTOP_BUILD=$(BUILD) PTOP=$(BUILD)/$(FOLDER_$*)/ptop PYTHONPATH=tests \
		$(PYTHON) -m pytest -p harness.sanitizers -n 2 $(or $(TESTS),tests/e2e)
