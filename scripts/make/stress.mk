.PHONY: stress
stress: ## put ptop under heavy loads, and fail past a bound; TESTS='-k memory' chooses some
	@scripts/packages.sh install build test bench
	@$(SUBMAKE) all
	@PTOP_BUILD=$(BUILD) $(PYTHON) -m pytest -vv -s tests/stress $(TESTS)
