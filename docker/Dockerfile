# From the repository's root: docker build --file docker/Dockerfile --tag mmvisreason .
# The base is any Debian or Ubuntu with Python 3.11 or later. torch's wheels bring CUDA with them.
ARG BASE=debian:12.11-slim
FROM ${BASE}

# OpenCV links libGL and glib, and `--compile` needs g++ and Python's headers.
# Debian's archive keeps only a package's latest version, so the base's release is the pin.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates g++ libgl1 libglib2.0-0 python3-dev python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && mkdir --mode=1777 /data /work /cache
ENV PATH=/opt/venv/bin:/opt/mmvisreason/tools:${PATH}

ARG TORCH_VERSION=2.14.1
ARG TORCHVISION_VERSION=0.29.1
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --no-cache-dir --index-url "${TORCH_INDEX}" \
    "torch==${TORCH_VERSION}" "torchvision==${TORCHVISION_VERSION}"

ARG INDEX=https://pypi.org/simple
COPY docker/requirements.txt /opt/requirements.txt
RUN pip install --no-cache-dir --index-url "${INDEX}" --no-deps --requirement /opt/requirements.txt

COPY . /opt/mmvisreason
RUN pip install --no-cache-dir --no-deps --no-build-isolation /opt/mmvisreason \
    && pip check \
    && chmod -R a+rX /opt/mmvisreason

# Any user id works: USER answers for one that /etc/passwd lacks, and only /tmp and the volumes
# are written to. Pyxis reads the NVIDIA variables.
ENV USER=mmvisreason \
    HOME=/tmp \
    XDG_CACHE_HOME=/cache \
    PYTHONUNBUFFERED=1 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME ["/data", "/work", "/cache"]
WORKDIR /work
USER 1000:1000

# As process 1, Python would ignore SIGTERM until training has begun. tini passes signals on.
ENTRYPOINT ["tini", "-s", "--"]
CMD ["mmvisreason", "--help"]
