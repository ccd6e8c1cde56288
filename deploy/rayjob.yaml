# One run on Kubernetes, for KubeRay v1.7. docs/deploy.md has the commands, and what to change for your cluster.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: habitus
spec:
  # This passes through two shells, so it has no quotes or braces.
  entrypoint: >-
    stoppable run habitus train walker-thesis
    actors.count=auto actors.max=16 actors.resources.spot=1
    replay.resources.steady=1
    learners.device=cuda learners.threads=2 learners.resources.steady=1
    cluster.wait_seconds=1800
    --out s3://my-bucket/walker --address auto
  submissionMode: K8sJobMode
  # Each retry gets a new cluster, and resumes from the bucket.
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    # Ray wants a token by default, but the operator makes one only if this is written out.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}

    headGroupSpec:
      # The head runs the coordinator and nothing else.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 300
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: ray
              image: habitus:cpu
              envFrom: [{secretRef: {name: habitus-store}}]
              env:
                # By default, a job that is stopped is killed after 3 s: too soon for a checkpoint.
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "270"}
              lifecycle:
                preStop:
                  exec: {command: [stoppable, stop]}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}

    workerGroupSpecs:
      # The learner, the shards and the evaluator. To lose one costs updates or replay, so these are not spot pods.
      - groupName: learners
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        resources: {steady: "100"}
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            terminationGracePeriodSeconds: 300
            securityContext: {runAsNonRoot: true}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: habitus:cuda
                # Shards write and read their own pages.
                envFrom: [{secretRef: {name: habitus-store}}]
                env:
                  # When the whole cluster is deleted, the last checkpoint is read from this pod.
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "280"}
                resources:
                  requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}

      # Actors that wait for room are the demand that adds these pods.
      - groupName: actors
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        resources: {spot: "4"}
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            securityContext: {runAsNonRoot: true}
            # These are GKE's label and taint for spot nodes.
            nodeSelector: {cloud.google.com/gke-spot: "true"}
            tolerations:
              - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: habitus:cpu
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
