- id: plimsoll
  name: plimsoll check
  description: Refuses Kubernetes workloads that can never run. args says where the manifests are.
  language: rust
  entry: plimsoll check
  # The whole folder is checked, since a quota and the workloads that share it are in different files.
  args: [-f, deploy]
  pass_filenames: false
  files: \.(ya?ml|json)$
