# One world behind gateways, without Agones. It needs the Secret `hordegrid`: see docs/deploying.md.
apiVersion: v1
kind: Service
metadata:
  name: hordegrid-world
spec:
  selector: { app.kubernetes.io/name: hordegrid-world }
  ports:
    - { name: control, port: 8080, targetPort: control }
    # A gateway connects to the port number that the world names, so the two must be the same.
    - { name: link, port: 8090, targetPort: link }
---
# A StatefulSet, so that two worlds never run at once, and the next one finds the snapshot.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hordegrid-world
spec:
  serviceName: hordegrid-world
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: hordegrid-world }
  template:
    metadata:
      labels: { app.kubernetes.io/name: hordegrid-world }
    spec:
      # A Service named hordegrid would otherwise set HORDEGRID_PORT, to a URL.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext: { fsGroup: 10001 } # so that the image's user can write to the volume
      containers:
        - name: world
          image: hordegrid # replace with the name in your registry
          args: [serve]
          env:
            - { name: HORDEGRID_SCENARIO, value: battlefield }
            - { name: HORDEGRID_SNAPSHOT, value: /data/world.snapshot }
            - { name: HORDEGRID_HTTP_PORT, value: "8080" }
            - { name: HORDEGRID_LINK_PORT, value: "8090" }
            - { name: HORDEGRID_MAX_CLIENTS, value: "4000" }
            # Tokens lead to the world itself only while no gateway is attached.
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            - { name: HORDEGRID_PUBLIC_ADDRESS, value: "$(POD_IP):40000" }
            - name: HORDEGRID_KEY
              valueFrom: { secretKeyRef: { name: hordegrid, key: key } }
            - name: HORDEGRID_ADMIN_TOKEN
              valueFrom: { secretKeyRef: { name: hordegrid, key: admin-token } }
          ports:
            - { name: control, containerPort: 8080 }
            - { name: link, containerPort: 8090 }
          startupProbe: { httpGet: { path: /healthz, port: control }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: control }, timeoutSeconds: 3 }
          readinessProbe: { httpGet: { path: /readyz, port: control }, periodSeconds: 2, timeoutSeconds: 3 }
          # No CPU limit: throttling would stall ticks.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
---
# Each gateway takes UDP port 40000 of its node, so each needs a node of its own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hordegrid-gateway
spec:
  replicas: 4
  # One at a time, so that the others have room for the clients of the one that is draining.
  strategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } }
  selector:
    matchLabels: { app.kubernetes.io/name: hordegrid-gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: hordegrid-gateway }
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      containers:
        - name: gateway
          image: hordegrid # the same image as the world's
          args: [gateway, "http://hordegrid-world:8080"]
          env:
            - { name: HORDEGRID_HTTP_PORT, value: "8080" }
            - { name: HORDEGRID_MAX_CLIENTS, value: "1400" }
            # Players must be able to reach this address.
            - name: NODE_IP
              valueFrom: { fieldRef: { fieldPath: status.hostIP } }
            - { name: HORDEGRID_PUBLIC_ADDRESS, value: "$(NODE_IP):40000" }
            - name: HORDEGRID_KEY
              valueFrom: { secretKeyRef: { name: hordegrid, key: key } }
            - name: HORDEGRID_ADMIN_TOKEN
              valueFrom: { secretKeyRef: { name: hordegrid, key: admin-token } }
          ports:
            - { name: game, containerPort: 40000, hostPort: 40000, protocol: UDP }
            - { name: health, containerPort: 8080 }
          startupProbe: { httpGet: { path: /healthz, port: health }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: health }, timeoutSeconds: 3 }
          readinessProbe: { httpGet: { path: /readyz, port: health }, periodSeconds: 2, timeoutSeconds: 3 }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hordegrid-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: hordegrid-gateway }
