# An agent with a node beside it. Needs Kubernetes 1.29 or later, and the secret that docs/deploy.md makes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: billing-reach
data:
  reach.yaml: |
    inviteFile: /etc/reach-secrets/invite
    requireInvite: true
    listen: 0.0.0.0:4001
    dir: /data/node
    grace: 25s
    http:
      listen: 127.0.0.1:7780
      healthListen: 0.0.0.0:7781
      tokenFile: /etc/reach-secrets/token
      webhookSecretFile: /etc/reach-secrets/webhook-secret
    capabilities:
      invoice.verify:
        url: http://127.0.0.1:8000/verify
        health: http://127.0.0.1:8000/health
---
apiVersion: v1
kind: Service
metadata:
  name: billing
spec:
  clusterIP: None
  selector: { app: billing }
  ports: [{ name: reach, port: 4001 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: billing
spec:
  serviceName: billing
  replicas: 2
  selector:
    matchLabels: { app: billing }
  template:
    metadata:
      labels: { app: billing }
    spec:
      terminationGracePeriodSeconds: 60
      securityContext: { fsGroup: 1000 }
      containers:
        - name: reach
          image: agent-reach
          args: [up, --config, /etc/reach/reach.yaml]
          ports:
            - { name: reach, containerPort: 4001 }
            - { name: health, containerPort: 7781 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: health }
          securityContext: { runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /etc/reach, readOnly: true }
            - { name: secrets, mountPath: /etc/reach-secrets, readOnly: true }
      # A native sidecar is stopped last. That is the agent, since it must outlive the node's drain.
      initContainers:
        - name: agent
          restartPolicy: Always
          image: your-agent
          env:
            - name: REACH_TOKEN
              valueFrom:
                secretKeyRef: { name: billing-reach, key: token }
            - name: REACH_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: { name: billing-reach, key: webhook-secret }
      volumes:
        - name: config
          configMap: { name: billing-reach }
        - name: secrets
          secret: { secretName: billing-reach, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
