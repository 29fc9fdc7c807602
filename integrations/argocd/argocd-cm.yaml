# Makes Argo CD show a Deployment, StatefulSet or DaemonSet as Degraded, with the cause, while it is Stalled.
# A signal lapses, so that it cannot fail the next sync. The workload's Diagnosis, which Argo CD shows beneath it, has the
# cause for as long as that is true. It is no resource of the Application, so its health fails nothing.
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
#
# A script replaces Argo CD's own check and cannot hand back to it: one that returns nothing leaves the workload
# with no health, which an Application counts as Healthy and a sync wave waits on for ever. So for a workload
# that is not stalled, this one reaches the same status as Argo CD does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.apps_Deployment: &check |
    local spec, status = obj.spec, obj.status or {}
    local is_observed = (status.observedGeneration or 0) >= (obj.metadata.generation or 1)

    local function health(name, message)
      return {status = name, message = message}
    end

    local function condition(name)
      for _, each in ipairs(status.conditions or {}) do
        if each.type == name then
          return each
        end
      end
      return {}
    end

    -- Progressing while fewer pods than wanted are in this state, and otherwise nil. A count of 0 is omitted.
    local function short_of(wanted, count, state)
      wanted, count = wanted or 0, count or 0
      if count < wanted then
        return health("Progressing", count .. " of " .. wanted .. " pods are " .. state)
      end
    end

    -- For each kind: what keeps an observed generation from being Healthy, or nil.
    local unfinished = {}

    function unfinished.Deployment()
      if condition("Progressing").reason == "ProgressDeadlineExceeded" then
        return health("Degraded", 'Deployment "' .. obj.metadata.name .. '" exceeded its progress deadline')
      end
      return short_of(spec.replicas, status.updatedReplicas, "updated")
        or short_of(status.replicas, status.updatedReplicas, "updated; the old ones have yet to end")
        or short_of(status.updatedReplicas, status.availableReplicas, "available")
    end

    function unfinished.StatefulSet()
      local strategy = spec.updateStrategy or {}
      local unready = short_of(spec.replicas, status.readyReplicas, "ready")
      if unready or strategy.type == "OnDelete" then
        return unready
      end
      if strategy.rollingUpdate then
        local partition = strategy.rollingUpdate.partition
        return partition and short_of(spec.replicas - partition, status.updatedReplicas, "updated")
      end
      if status.currentRevision ~= status.updateRevision then
        return health("Progressing", "Pods are being updated to revision " .. (status.updateRevision or ""))
      end
    end

    function unfinished.DaemonSet()
      if (spec.updateStrategy or {}).type ~= "OnDelete" then
        return short_of(status.desiredNumberScheduled, status.updatedNumberScheduled, "updated")
          or short_of(status.desiredNumberScheduled, status.numberAvailable, "available")
      end
    end

    local stalled = condition("Stalled")
    if is_observed and stalled.status == "True" then
      return health("Degraded", (stalled.reason or "Stalled") .. ": " .. (stalled.message or "no cause is given"))
    end
    if spec.paused then
      return health("Suspended", "Deployment is paused")
    end
    if not is_observed then
      return health("Progressing", "The controller has yet to observe this generation")
    end
    return unfinished[obj.kind]() or health("Healthy", "")
  resource.customizations.health.apps_StatefulSet: *check
  resource.customizations.health.apps_DaemonSet: *check
  resource.customizations.health.plimsoll.dev_Diagnosis: |
    local status = obj.status or {}
    local healths = {Blocked = "Degraded", Degraded = "Degraded", Waiting = "Progressing"}
    local message = (status.cause or "") .. ": " .. (status.message or "")
    if status.impact == "Recovered" then
      message = status.message
    elseif (status.fix or "") ~= "" then
      message = message .. ". Fix: " .. status.fix
    end
    return {status = healths[status.impact or ""] or "Healthy", message = message}
