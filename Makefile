# Without make: python3 -m scripts run
PYTHON ?= python3

.PHONY: run test lint bench chaos messages
run test lint bench chaos messages:
	@$(PYTHON) -m scripts $@ $(ARGS)
