.PHONY: bench
bench: ## measure ptop beside its peers; BENCH=NAME chooses one benchmark
	@scripts/packages.sh install build test bench
	@$(SUBMAKE) all
	@PTOP_BUILD=$(BUILD) $(PYTHON) tests/bench/run.py $(BENCH)
