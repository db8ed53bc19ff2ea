# One run of a recipe on a cluster of its own, for KubeRay 1.6 or later.
# nightly.sh fills in the four variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ${RUN_ID}
spec:
  entrypoint: python /home/ray/cage-ray/jobs/run.py ${RECIPE} --out ${OUT} --fresh --run-id ${RUN_ID}
  shutdownAfterJobFinishes: true
  activeDeadlineSeconds: 36000
  backoffLimit: 0 # KubeRay cannot tell which failures are worth a retry. The schedule can.
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: cage-ray
          nodeSelector: {eks.amazonaws.com/capacityType: ON_DEMAND}
          containers:
            - name: head
              image: ${IMAGE}
              resources:
                limits: {cpu: "2", memory: 12Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: cage-ray
            nodeSelector: {eks.amazonaws.com/capacityType: SPOT}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: ${IMAGE}
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
