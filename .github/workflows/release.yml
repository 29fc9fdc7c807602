name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/ci.yml

  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    env: {RUSTUP_TOOLCHAIN: "1.95"}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install 1.95 --profile minimal
      - run: scripts/release archive
      - name: Try the binary
        run: tar -xzf target/dist/*.tar.gz plimsoll && ./plimsoll check -f examples/corrected.yaml
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: target/dist/*.tar.gz

  publish:
    needs: [test, archive]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write, id-token: write, attestations: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: scripts/release version "$GITHUB_REF_NAME"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with: {pattern: "archive-*", merge-multiple: true, path: target/dist}
      # buildah, Helm and the attestation all read Docker's credentials.
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: image
        name: Make the files, and push the image and the chart
        run: |
          owner=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          scripts/release sbom
          scripts/release krew "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          scripts/release image "$owner/plimsoll"
          scripts/release chart "$owner/plimsoll" "$owner/charts"
          scripts/release checksums
          printf 'name=%s\ndigest=%s\n' "$owner/plimsoll" "$(cat target/dist/image.digest)" >>"$GITHUB_OUTPUT"
      - uses: actions/attest-build-provenance@v2
        with: {subject-checksums: target/dist/SHA256SUMS}
      - uses: actions/attest-build-provenance@v2
        with:
          subject-name: ${{ steps.image.outputs.name }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
