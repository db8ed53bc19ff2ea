#!/usr/bin/env bash
# Runs rayjob.yaml with RUN_ID, RECIPE, OUT and IMAGE, and exits with the run's own status.
set -euo pipefail
: "${RUN_ID:?}" "${RECIPE:?}" "${OUT:?}" "${IMAGE:?}"

# A retry replaces the earlier try's RayJob. The run resumes by its id.
kubectl delete rayjob "$RUN_ID" --ignore-not-found --cascade=foreground
python -c 'import os, string, sys; print(string.Template(sys.stdin.read()).substitute(os.environ))' \
  <"$(dirname "$0")/rayjob.yaml" | kubectl apply -f -
kubectl wait rayjob "$RUN_ID" --for=jsonpath='{.status.endTime}' --timeout=11h

# Ray's own verdict hides exit statuses, and can be success when a cluster stops in mid-job.
exec cage-ray status "$OUT" --run-id "$RUN_ID" --wait --verify
