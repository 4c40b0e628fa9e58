name: dqgate
description: Lints data contracts, and says in a pull request what a change to them loosens.
inputs:
  path:
    description: The folder or file to lint and compare.
    default: .
  against:
    description: The git revision to compare with. Leave it empty to compare nothing.
    default: ${{ github.event.pull_request.base.sha }}
  env:
    description: One environment of dqgate.yaml. By default, every one is judged.
    default: ""
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CONTRACTS: ${{ inputs.path }}
        AGAINST: ${{ inputs.against }}
        ENVIRONMENT: ${{ inputs.env }}
      run: |
        dqgate() { "$PYTHON" "$GITHUB_ACTION_PATH/cli/run.py" "$@" ${ENVIRONMENT:+--env "$ENVIRONMENT"}; }
        status=0
        dqgate lint --format github "$CONTRACTS" || status=$?
        if [ -n "$AGAINST" ]; then
          git cat-file -e "$AGAINST" 2>/dev/null || git fetch --quiet --depth 1 origin "$AGAINST"
          dqgate diff --against "$AGAINST" --format markdown "$CONTRACTS" | tee -a "$GITHUB_STEP_SUMMARY" || status=$?
        fi
        exit "$status"
