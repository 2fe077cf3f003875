{{- /* A budget over a single replica would either block every node drain or protect nothing. */}}
{{- if and .Values.podDisruptionBudget.enabled (gt (include "oncegate.mostReplicas" . | int) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "oncegate.metadata" (dict "gate" .) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "oncegate.selectorLabels" . | nindent 6 }}
{{- end }}
