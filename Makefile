# Without make: python3 -m scripts run
PYTHON ?= python3

.PHONY: run test lint bench chaos
run test lint bench chaos:
	@$(PYTHON) -m scripts $@ $(ARGS)
