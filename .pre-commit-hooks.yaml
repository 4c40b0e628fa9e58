- id: dqgate-lint
  name: dqgate lint
  description: Checks data contracts and DQDL files. Set `files` if yours are not under rulesets/ or contracts/.
  entry: cli/run.py lint
  language: script
  require_serial: true
  files: (^|/)(rulesets|contracts)/.*\.ya?ml$|\.odcs\.ya?ml$|\.dqdl$|(^|/)dqgate\.yaml$

- id: dqgate-diff
  name: dqgate diff
  description: Refuses a loosened data contract unless its major version rose.
  entry: cli/run.py diff
  args: [--against, HEAD]
  language: script
  require_serial: true
  # A changed .dqdl file changes every contract that names it, so dqgate finds the contracts itself.
  pass_filenames: false
  # pre-commit passes on no deleted file, and deleting a contract is the greatest loosening.
  always_run: true
