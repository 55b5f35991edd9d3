# Publishes a tag as a release that the Terraform and OpenTofu registries accept.
#
# It needs two repository secrets: GPG_PRIVATE_KEY, an armoured RSA key whose public half the
# registry knows, and GPG_PASSPHRASE.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  release:
    needs: check
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Build the archives
        run: make dist VERSION="${GITHUB_REF_NAME#v}"
      - name: Sign the checksums
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        # The registry wants a binary signature, not an armoured one.
        run: |
          gpg --batch --import <<<"$GPG_PRIVATE_KEY"
          for sums in dist/*_SHA256SUMS; do
            gpg --batch --pinentry-mode loopback --passphrase-fd 0 --detach-sign "$sums" <<<"$GPG_PASSPHRASE"
          done
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
