# The nightly schedule. Fill in the role, the image, RECIPE and OUT; see docs/cluster.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cage-ray
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/ROLE-WITH-S3-ACCESS
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cage-ray-nightly}
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [create, delete, get, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cage-ray-nightly}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cage-ray-nightly}
subjects:
  - {kind: ServiceAccount, name: cage-ray}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cage-ray}
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 79200
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # Bad input, or a result outside its range: a retry would end the same way.
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 4]}
      template:
        spec:
          serviceAccountName: cage-ray
          restartPolicy: Never
          nodeSelector: {eks.amazonaws.com/capacityType: ON_DEMAND}
          containers:
            - name: nightly
              image: &image YOUR-IMAGE
              command: [bash, jobs/kubernetes/nightly.sh]
              env:
                - {name: IMAGE, value: *image}
                - {name: RECIPE, value: quickstart}
                - {name: OUT, value: "s3://BUCKET/nightly"}
                # The same for each try of one night.
                - name: RUN_ID
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
