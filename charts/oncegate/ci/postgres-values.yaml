# Nearly every option at once.
replicaCount: 3
store:
  type: postgres
  postgres:
    urlSecret: { name: oncegate-database }
config:
  upstream: { url: "http://wordpress.cms.svc:8080", timeout: 1m 30s }
  limits: { body: 10MiB }
  threads: 2
  routes:
    - name: articles
      match: { method: POST, path: /articles }
      once: { alias: "{body.alias}", created: [200, 201] }
    - name: hooks
      match: { method: POST, path: /hooks }
      webhook: { sender: generic, secrets: ["${WEBHOOK_SECRET}"] }
env:
  - name: WEBHOOK_SECRET
    valueFrom:
      secretKeyRef: { name: cms, key: webhook }
ports: { proxy: 9440, metrics: 9441, admin: 9442 }
admin:
  expose: true
  tokenSecret: { name: cms }
service: { type: NodePort, port: 8080 }
networkPolicy:
  proxyFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ingress } } }]
  adminFrom: [{ podSelector: { matchLabels: { role: operator } } }]
  egress: [{ ports: [{ port: 8080 }, { port: 5432 }] }]
serviceMonitor: { enabled: true, labels: { release: monitoring } }
prometheusRule: { enabled: true, disabled: [OncegateUnguardedWrites] }
dashboard: { enabled: true }
podLabels: { team: content }
podAnnotations: { owner: content }
nodeSelector: { kubernetes.io/os: linux }
tolerations: [{ key: dedicated, operator: Exists }]
ingress: { enabled: true, host: cms.example, className: public, tlsSecretName: cms-tls }
backup: { enabled: true }
serviceAccount: { create: true, annotations: { owner: content } }
commonLabels: { cost-centre: "42" }
extraContainers:
  - name: helper
    image: helper
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }
extraObjects:
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: "{{ .Release.Name }}-extra" } }
