# Two replicas on one Valkey. You supply:
# - an image with Node 26 or later and this package installed globally
# - a Secret named praxis-gateway with the keys VALKEY_URL, UPSTREAM_API_KEY, SEARCH_TEAM_KEY and PRAXIS_ADMIN_TOKEN
apiVersion: v1
kind: ConfigMap
metadata:
  name: praxis-gateway
data:
  gateway.yml: |
    _format_version: '3.0'
    services:
      - name: models
        url: ${UPSTREAM_URL}
        read_timeout: 600000
        routes:
          - { name: llm, paths: [/v1], strip_path: false }
        plugins:
          - name: key-auth
          - name: token_rate_limit
            config:
              name: models
              key: authenticated_subject
              backend: { kind: valkey, url: '${VALKEY_URL}' }
              rules:
                - { name: daily, algorithm: calendar, period: day, capacity: 5000000 }
          - name: request-transformer
            config:
              remove: { headers: [authorization] }
              add: { headers: ['authorization:Bearer ${UPSTREAM_API_KEY}'] }
    consumers:
      - username: search-team
        keyauth_credentials: [{ key: '${SEARCH_TEAM_KEY}' }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: praxis-gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app: praxis-gateway }
  template:
    metadata:
      labels: { app: praxis-gateway }
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8001'
    spec:
      # The pause before stopping, then the drain, then 10 s for the last settlements.
      terminationGracePeriodSeconds: 140
      automountServiceAccountToken: false
      containers:
        - name: gateway
          image: registry.example.com/praxis-gateway:0.1.0
          command: [praxis-gateway]
          args:
            - start
            - /etc/praxis/gateway.yml
            - --host=0.0.0.0
            - --admin-host=0.0.0.0
            - --watch
            - --drain-timeout=120s
          env:
            - { name: UPSTREAM_URL, value: 'https://api.openai.com' }
          envFrom:
            - secretRef: { name: praxis-gateway }
          ports:
            - { name: proxy, containerPort: 8000 }
            - { name: admin, containerPort: 8001 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /livez, port: admin }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # The Service takes a moment to stop sending new connections.
            preStop:
              exec: { command: [sleep, '5'] }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # The whole folder: a subPath mount never sees an edit.
            - { name: config, mountPath: /etc/praxis, readOnly: true }
      volumes:
        - name: config
          configMap: { name: praxis-gateway }
---
apiVersion: v1
kind: Service
metadata:
  name: praxis-gateway
spec:
  selector: { app: praxis-gateway }
  ports:
    - { name: http, port: 80, targetPort: proxy }
