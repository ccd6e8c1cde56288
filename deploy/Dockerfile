# From the root of the checkout:
#   docker build --file deploy/Dockerfile --tag habitus:cuda .
#   docker build --file deploy/Dockerfile --tag habitus:cpu --build-arg TORCH_INDEX="$CPU_WHEELS" .
FROM python:3.11-slim-bookworm

# KubeRay's probes run wget under bash. g++ compiles updates for a CPU. Those for a GPU would need the CUDA
# toolkit too, which pip's torch does not bring, so they run uncompiled here. See docs/deploy.md.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

# Empty: pip's own index, whose torch brings its CUDA libraries. Otherwise one of PyTorch's wheel indexes.
ARG TORCH_INDEX=
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch==2.13.0
RUN pip install "ray[default]==2.61.0"
RUN --mount=type=bind,target=/source,rw pip install "/source[s3,gcs]"
COPY --chmod=755 deploy/stoppable.sh /usr/local/bin/stoppable

# Kubernetes can check runAsNonRoot only against a number.
RUN useradd --create-home --uid 1000 habitus && install --directory --owner habitus /runs
USER 1000
WORKDIR /home/habitus

# Some clusters mount the GPU driver in /usr/local/nvidia and leave it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0
CMD ["habitus", "--help"]
