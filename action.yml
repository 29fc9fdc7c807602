name: Plimsoll
description: Checks Kubernetes manifests before a deploy, or waits for the deploy and fails early if it cannot succeed.
inputs:
  command:
    description: Either check or wait.
    required: true
  files:
    description: The files or folders of manifests, one on each line.
  namespace:
    description: The namespace. The default is that of the kubeconfig's context.
  release:
    description: For wait, the Helm release to wait for.
  deploy:
    description: For wait, the shell command that deploys. It is interrupted if the rollout cannot succeed.
  flags:
    description: Further flags, separated by spaces, such as --strict.
  downloads:
    description: The URL under which the releases' files are, if you mirror them. The default is this repository's.
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
      env:
        DOWNLOADS: ${{ inputs.downloads || format('{0}/{1}/releases/download', github.server_url, github.action_repository || github.repository) }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'
      env:
        COMMAND: ${{ inputs.command }}
        FILES: ${{ inputs.files }}
        NAMESPACE: ${{ inputs.namespace }}
        RELEASE: ${{ inputs.release }}
        DEPLOY: ${{ inputs.deploy }}
        FLAGS: ${{ inputs.flags }}
