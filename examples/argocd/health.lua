-- Argo CD's health check for an ElastiService or an ElastiGroup.
-- Asleep and Dozing are healthy. If either were Suspended, a sync would wait for a caller.
local status = obj.status or {}
if status.observedGeneration == obj.metadata.generation then
  for _, condition in ipairs(status.conditions or {}) do
    if condition.type == "Ready" then
      if condition.status == "True" then
        return { status = "Healthy", message = status.phase }
      elseif condition.reason == "Starting" then
        return { status = "Progressing", message = condition.message }
      end
      return { status = "Degraded", message = condition.message }
    end
  end
end
return { status = "Progressing", message = "Elasti has not read this version yet" }
