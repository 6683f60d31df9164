name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          # On Debian 12, so that the image has the C library that the tests ran with.
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
          - {runner: macos-15-intel, container: ""}
          - {runner: macos-15, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - if: runner.os == 'macOS'
        run: rustup default 1.95
      - run: cargo build --release --locked --bin elasti
      - name: Check that the tag names this version
        run: test "$(target/release/elasti --version)" = "elasti ${GITHUB_REF_NAME#v}"
      # An artifact would lose the files' modes.
      - run: scripts/stage target/release/elasti staged && tar -cf "staged-$RUNNER_OS-$RUNNER_ARCH.tar" staged
      - uses: actions/upload-artifact@v4
        with: {name: "staged-${{ matrix.runner }}", path: staged-*.tar}

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      id-token: write # cosign signs as this workflow, with no key
    defaults:
      run: {shell: "bash -leo pipefail {0}"} # a login shell has micromamba's programs
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v5
        with: {merge-multiple: true}
      - uses: mamba-org/setup-micromamba@v2
        with: {environment-name: release, create-args: cosign kubernetes-helm syft}
      # buildah, helm and cosign all read Docker's credentials.
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Release
        run: |
          rustup default 1.95
          for archive in staged-*.tar; do tar -xf "$archive"; done
          DOWNLOAD_URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME \
            scripts/release "ghcr.io/$GITHUB_REPOSITORY_OWNER" staged/*
      - name: Sign
        run: |
          xargs cosign sign --yes --recursive <dist/digests.txt
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
      - name: Publish
        run: |
          awk -v heading="## ${GITHUB_REF_NAME#v}" '/^## / { wanted = $0 == heading; next } wanted' CHANGELOG.md >notes.md
          echo "The signatures are Sigstore bundles, so check them with cosign 3. A package that is new to GHCR may be private until its owner makes it public." >>notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/*
