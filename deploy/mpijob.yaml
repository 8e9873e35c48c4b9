# One run spread over four pods, with Kubeflow's MPI Operator: kubectl apply -f deploy/mpijob.yaml
# Supply an image that adds medley and its Open MPI to mpioperator/base, whose ssh settings the operator needs, and a
# ReadWriteMany claim that holds the config and the data.
# After a failure the launcher starts again, and the run resumes.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: medley
spec:
  slotsPerWorker: 1
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 5
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: medley:latest
              command: [sh, -c]
              args:
                - |
                  set -- run /shared/config.toml --out /shared/run
                  [ ! -f /shared/run/config.toml ] || set -- resume /shared/run
                  exec mpirun --allow-run-as-root --bind-to none medley "$@"
              volumeMounts: &mounts
                - { name: shared, mountPath: /shared }
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: { claimName: medley-shared }
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: worker
              image: medley:latest
              resources:
                # medley takes its workers and its memory budget from these.
                limits: { cpu: 16, memory: 32Gi }
              volumeMounts: *mounts
          volumes: *volumes
