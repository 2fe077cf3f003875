{{- if .Values.backup.enabled }}
{{- $backup := .Values.backup }}
{{- $name := include "oncegate.fullname" . }}
{{- if include "oncegate.makesAdminToken" . }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "oncegate.metadata" (dict "gate" . "suffix" "-admin") | nindent 2 }}
data:
  token: {{ include "oncegate.madeAdminToken" . | quote }}
---
{{- end }}
{{- if not $backup.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "oncegate.metadata" (dict "gate" . "suffix" "-backup") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $backup.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote $backup.size }} }
---
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- /* A CronJob's name may have only 52 characters. */}}
  {{- $jobName := ternary $name (printf "%s-%s" (trunc 36 $name | trimSuffix "-") (sha256sum $name | trunc 8)) (le (len $name) 45) }}
  {{- set (include "oncegate.metadata" (dict "gate" .) | fromYaml) "name" (print $jobName "-backup") | toYaml | nindent 2 }}
spec:
  schedule: {{ quote $backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        metadata:
          {{- /* Without the gate's own labels, or its Services would send requests here. */}}
          labels:
            {{- merge (dict "app.kubernetes.io/name" "oncegate-backup" "app.kubernetes.io/instance" .Release.Name) (omit (default dict .Values.commonLabels) "oncegate") | toYaml | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            {{- toYaml .Values.podSecurityContext | nindent 12 }}
          {{- /* The image has no shell, so each step is a container. */}}
          initContainers:
            - name: export
              args: [store, export, "/backup/$(POD_NAME).jsonl", --admin, "http://{{ $name }}-admin:{{ int .Values.ports.admin }}"]
              {{- include "oncegate.backupContainer" . | nindent 14 }}
          containers:
            - name: verify
              args: [store, verify, "/backup/$(POD_NAME).jsonl", --keep, {{ int $backup.keep | quote }}]
              {{- include "oncegate.backupContainer" . | nindent 14 }}
          volumes:
            - name: backup
              persistentVolumeClaim: { claimName: {{ default (print $name "-backup") $backup.existingClaim | quote }} }
          {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{ toJson . }}
          {{- end }}
          {{- end }}
{{- end }}

{{- define "oncegate.backupContainer" -}}
image: {{ include "oncegate.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: POD_NAME
    valueFrom:
      fieldRef: { fieldPath: metadata.name }
  - name: ONCEGATE_ADMIN_TOKEN
    valueFrom:
      secretKeyRef: {{ include "oncegate.adminToken" . }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson .Values.backup.resources }}
securityContext: {{ toJson .Values.securityContext }}
volumeMounts:
  - { name: backup, mountPath: /backup }
{{- end -}}
