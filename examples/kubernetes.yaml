# armada run examples/kubernetes.yaml
# It needs a Kubernetes executor: see docs/kubernetes.md.
jobSetId: pods
jobs:
  # The short form, with an image.
  - name: first
    image: busybox:1
    command: echo "$(hostname) is part $ARMADA_ARRAY_INDEX"
    cpu: 100m
    memory: 64Mi
    array: 2

  # A pod spec, with a config map and a service that last as long as the pod.
  - name: second
    after: [first]
    configMaps:
      site: {index.html: "Served from a config map\n"}
    services:
      - {type: Headless, ports: [8000]}
    podSpec:
      volumes:
        - {name: site, configMap: {name: site}}
      containers:
        - name: web
          image: busybox:1
          command: [sh, -c, "httpd -p 8000 -h /site && wget -q -O - http://127.0.0.1:8000"]
          ports: [{containerPort: 8000}]
          volumeMounts: [{name: site, mountPath: /site}]
          resources:
            limits: {cpu: 100m, memory: 64Mi}
