{{/* The custom kinds that need no configuration, and whether each has the scale subresource. */}}
{{- define "plimsoll.knownKinds" }}
rollouts.argoproj.io: true
services.serving.knative.dev: false
jobsets.jobset.x-k8s.io: false
leaderworkersets.leaderworkerset.x-k8s.io: true
rayclusters.ray.io: false
rayjobs.ray.io: false
rayservices.ray.io: false
pytorchjobs.kubeflow.org: true
tfjobs.kubeflow.org: false
mpijobs.kubeflow.org: false
jobs.batch.volcano.sh: false
scaledjobs.keda.sh: false
clonesets.apps.kruise.io: true
deploymentconfigs.apps.openshift.io: true
{{- end }}

{{/* The known kinds, plus those that customKinds adds and minus those that it disables, as a JSON list of group, resource and scales. */}}
{{- define "plimsoll.kinds" }}
{{- $all := include "plimsoll.knownKinds" . | fromYaml }}
{{- range .Values.customKinds }}
{{- $name := printf "%s.%s" .resource .group }}
{{- $_ := set $all $name true }}
{{- if not (dig "enabled" true .) }}{{ $_ = unset $all $name }}{{ end }}
{{- end }}
{{- $kinds := list }}
{{- range $name, $scales := $all }}
{{- $parts := splitn "." 2 $name }}
{{- $kinds = append $kinds (dict "group" $parts._1 "resource" $parts._0 "scales" $scales) }}
{{- end }}
{{- toJson $kinds }}
{{- end }}
