# The source address under which Terraform finds the provider.
PROVIDER_ADDRESS ?= terraform.local/local/rabbitmqbackup
# The newest release tag, without its "v". Terraform needs a plain X.Y.Z.
VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null)),0.1.0)
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64 windows_amd64
TESTS ?= ./...

MODULE   := terraform-provider-rabbitmqbackup
PROVIDER := terraform-provider-rabbitmqbackup
EXECUTOR := rabbitmq-backup
TOOLS    := .testbed/bin

export CGO_ENABLED := 0
# The tag leaves out the Google SDK's service mesh support. It is set for every Go command, the
# tools' own included, so that they all share one build cache.
export GOFLAGS := $(shell go env GOFLAGS) -tags=disable_grpc_modules
export CHECKPOINT_DISABLE := 1
# Property tests draw the same cases on every run; 0 draws new ones.
export RAPID_SEED ?= 1

LDFLAGS     = -s -w -X $(MODULE)/engine.Version=$(VERSION) -X main.address=$(PROVIDER_ADDRESS)
TESTBED    := go run ./tools/testbed/cmd/testbed
WITH_BUILD := TESTBED_BIN="$(CURDIR)/bin"

.PHONY: build programs test lint docs docs-check demo bench soak install dist
.DELETE_ON_ERROR:

# The compiler, the linter and the tests spend much of their time collecting garbage. What is timed keeps Go's defaults.
build test lint docs docs-check: export GOGC := 400
build test lint docs docs-check: export GOMEMLIMIT := 3GiB

build:
	go build -ldflags '$(LDFLAGS)' -o bin/$(PROVIDER) .
	go build -ldflags '$(LDFLAGS)' -o bin/$(EXECUTOR) ./executor

programs:
	$(TESTBED) install

# Most tests wait on a server, so more of them run at once than there are cores. Vetting is left to lint.
test: build programs
	$(WITH_BUILD) $(TESTBED) run go test -vet=off -count=1 -timeout=15m -parallel=6 $(TESTFLAGS) $(TESTS)

demo: build
	$(WITH_BUILD) go run ./tools/demo

bench: build
	$(WITH_BUILD) go run ./tools/bench $(BENCHFLAGS)

soak: build
	$(WITH_BUILD) go run ./tools/soak -cycles 200 $(SOAKFLAGS)

# A cache shared with another checkout gives findings under its paths, which no exclusion matches.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	go vet ./...
	linter=$$($(TESTBED) path golangci-lint) && "$$linter" run ./...

# $(call generate-docs,DIR). With no Terraform on PATH, the generator would download one.
generate-docs = terraform=$$($(TESTBED) path terraform) && PATH="$$(dirname "$$terraform"):$$PATH" \
	$(TOOLS)/tfplugindocs generate --provider-name rabbitmqbackup --rendered-website-dir $(1)

docs: $(TOOLS)/tfplugindocs
	$(call generate-docs,docs)

docs-check: $(TOOLS)/tfplugindocs
	rm -rf bin/docs && mkdir -p bin/docs
	$(call generate-docs,bin/docs)
	@diff -ru docs bin/docs || { echo 'docs/ is out of date: run "make docs" and commit the result' >&2; exit 1; }

$(TOOLS)/tfplugindocs: tools/pinned/go.mod
	go -C tools/pinned build -o "$(CURDIR)/$@" github.com/hashicorp/terraform-plugin-docs/cmd/tfplugindocs

# Terraform and OpenTofu both search this mirror without any configuration.
MIRROR = $(HOME)/.terraform.d/plugins/$(PROVIDER_ADDRESS)/$(VERSION)/$(shell go env GOOS)_$(shell go env GOARCH)

install: build
	mkdir -p "$(MIRROR)" "$(HOME)/.local/bin"
	install bin/$(PROVIDER) "$(MIRROR)/$(PROVIDER)_v$(VERSION)"
	install bin/$(EXECUTOR) "$(HOME)/.local/bin/$(EXECUTOR)"

# The registry reads the provider's checksum file, so the executor has one of its own.
dist:
	rm -rf dist
	$(MAKE) $(addprefix archives-,$(PLATFORMS))
	cp terraform-registry-manifest.json dist/$(PROVIDER)_$(VERSION)_manifest.json
	cd dist && for name in $(PROVIDER) $(EXECUTOR); do \
		sums=$$($(SHA256) $${name}_*) && echo "$$sums" > $${name}_$(VERSION)_SHA256SUMS || exit; \
	done

SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

archives-%: OS = $(word 1,$(subst _, ,$*))
archives-%: EXE = $(if $(filter windows,$(OS)),.exe)
archives-%: BUILD = GOOS=$(OS) GOARCH=$(word 2,$(subst _, ,$*)) go build -trimpath -ldflags '$(LDFLAGS)'
archives-%:
	$(BUILD) -o dist/$*/$(PROVIDER)_v$(VERSION)$(EXE) .
	$(BUILD) -o dist/$*/$(EXECUTOR)$(EXE) ./executor
	zip -qjX dist/$(PROVIDER)_$(VERSION)_$*.zip dist/$*/$(PROVIDER)_v$(VERSION)$(EXE) LICENSE
	$(if $(EXE),zip -qjX dist/$(EXECUTOR)_$(VERSION)_$*.zip dist/$*/$(EXECUTOR)$(EXE) LICENSE,\
	tar -czf dist/$(EXECUTOR)_$(VERSION)_$*.tar.gz LICENSE -C dist/$* $(EXECUTOR))
	rm -r dist/$*
