VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X github.com/deputy/deputy/internal/version.release=$(VERSION)'
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod bench/go.mod examples/*/go.mod))
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
CLIENTS := e2e/clients/node_modules/.installed e2e/clients/.venv/.installed

.PHONY: build run test test-all lint bench eval release

build:
	$(BUILD) -o bin/deputy ./cmd/deputy

# Serves the model in deputy.yaml or DEPUTY_MODEL, and else a local one.
run: build
	$(if $(wildcard deputy.yaml),DEPUTY_CONFIG=$${DEPUTY_CONFIG:-deputy.yaml}) bin/deputy serve --local $(ARGS)

# RACE=1 adds the race detector, which needs a C compiler.
test:
	@set -e; for module in $(MODULES); do go test -C $$module $(if $(RACE),-race) ./...; done

test-all: test $(CLIENTS)
	e2e/install-programs
	go test -tags e2e -run '^TestE2E' -p 1 -count 1 -timeout 45m ./...

lint: $(LINT)
	@set -e; for module in $(MODULES); do (cd $$module; go vet -tags e2e ./...; $(LINT) run --allow-serial-runners); done

# QUICK=1 shortens it. The ratios come last.
bench:
	go build -C bench -o ../bin/bench/ ./turn ./execute
	cd bench && ../bin/bench/turn >../bin/bench/report && ../bin/bench/execute >>../bin/bench/report
	@grep -v '^ratio ' bin/bench/report; grep '^ratio ' bin/bench/report

eval: build
	go run -C bench ./quality $(ARGS)

release:
	@set -e; for platform in $(PLATFORMS); do \
		name=deputy-$(VERSION)-$${platform%/*}-$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o $(DIST)/$$name/deputy ./cmd/deputy; \
		cp -R README.md CHANGELOG.md LICENSE docs $(DIST)/$$name; \
		tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; rm -r $(DIST)/$$name; echo $(DIST)/$$name.tar.gz; \
	done

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

e2e/clients/node_modules/.installed: e2e/clients/package.json
	cd e2e/clients && npm install --no-package-lock --no-audit --no-fund
	touch $@

e2e/clients/.venv/.installed: e2e/clients/requirements.txt
	python3 -m venv e2e/clients/.venv
	e2e/clients/.venv/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
