# Fails a change that moves a count, a loss or a short training. In a project of your own, install your pinned
# version of bench in place of the clone.
name: check
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
          cache: pip
      - run: pip install --constraint requirements.lock .
      - run: bench check
      - if: always()
        run: cat reports/check/summary.md >> "$GITHUB_STEP_SUMMARY" || true
