name: Release

# A tag makes a draft release. Nothing goes to crates.io or PyPI from here.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  # The Cargo feature of whyslide that programs and wheels are built with.
  FEATURE: gpu

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # Clusters run old systems, so Linux builds need no more than glibc 2.28.
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04, container: quay.io/pypa/manylinux_2_28_x86_64 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm, container: quay.io/pypa/manylinux_2_28_aarch64 }
          - { platform: macos-arm64, runner: macos-15 }
          - { platform: macos-x86_64, runner: macos-15-intel }
          - { platform: windows-x86_64, runner: windows-2025, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    env:
      PLATFORM: ${{ matrix.platform }}
      SUFFIX: ${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - if: ${{ matrix.container }}
        run: echo /opt/python/cp312-cp312/bin >> "$GITHUB_PATH"
      - if: ${{ !matrix.container }}
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build the archive and the wheel
        run: |
          python -m pip install maturin openslide-bin
          cargo build --release --locked --features "whyslide/$FEATURE"
          maturin build --release --features "whyslide/$FEATURE" --out dist
          python .ci/archive.py "target/release/whyslide$SUFFIX" "$PLATFORM" dist
      - name: Run the main job from each
        run: |
          python -c 'import shutil, sys; shutil.unpack_archive(sys.argv[1], "unpacked")' dist/whyslide-*-"$PLATFORM".*
          python .ci/main_job.py unpacked/*/"whyslide$SUFFIX" --with-openslide
          python -m pip install dist/*.whl pandas
          python .ci/main_job.py whyslide --with-openslide
          python python/examples/count_mitoses.py
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  draft:
    if: ${{ github.ref_type == 'tag' }}
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Attach them to a draft
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          cd dist
          sha256sum whyslide-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --notes "See CHANGELOG.md." ./*
