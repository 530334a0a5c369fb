# Three Quern workers. Build the image from the Dockerfile, push it, and create what this refers to:
#   kubectl create secret generic quern --from-literal=QUERN_DSN='user:password@tcp(mysql:3306)/app'
#   kubectl create configmap quern --from-file=config.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quern
spec:
  replicas: 3
  selector:
    matchLabels: {app: quern}
  template:
    metadata:
      labels: {app: quern}
    spec:
      # The shutdown timeout, and 10 s more to cancel what still runs and hand it back.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
      initContainers:
        - name: migrate # safe from many pods at once
          image: quern:latest
          args: [migrate]
          envFrom:
            - secretRef: {name: quern}
          volumeMounts:
            - {name: config, mountPath: /etc/quern, readOnly: true}
      containers:
        - name: worker
          image: quern:latest
          args: [work, --shutdown-timeout, 50s, --log-json]
          envFrom:
            - secretRef: {name: quern}
          volumeMounts:
            - {name: config, mountPath: /etc/quern, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
      volumes:
        - name: config
          configMap: {name: quern}
