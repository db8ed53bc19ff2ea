# From the repository's root: docker build -f jobs/kubernetes/Dockerfile -t IMAGE .
FROM rayproject/ray:2.61.0-py314-cu130

COPY --from=rancher/kubectl:v1.34.1 /bin/kubectl /usr/local/bin/kubectl
WORKDIR /home/ray/cage-ray
COPY --chown=ray pyproject.toml constraints.txt README.md ./
COPY --chown=ray cage_ray cage_ray
RUN pip install --no-cache-dir --constraint constraints.txt .
COPY --chown=ray jobs jobs
