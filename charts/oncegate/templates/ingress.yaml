{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := required "oncegate: ingress.enabled needs ingress.host, such as cms.example" .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "oncegate.metadata" (dict "gate" $) | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecretName }}
  tls:
    - { hosts: [{{ quote $host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "oncegate.fullname" $ | quote }}
                port: { number: {{ int $.Values.service.port }} }
{{- end }}
{{- end }}
