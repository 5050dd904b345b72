# From the repository's root:
#   docker build -f deploy/Dockerfile -t horocast:0.1.0 .
#   docker build -f deploy/Dockerfile -t horocast:0.1.0-cuda --build-arg VARIANT=cuda .
ARG VARIANT=cpu
ARG BASE=python:3.11-slim

FROM ${BASE} AS cpu
ENV UV_TORCH_BACKEND=cpu

# PyPI's torch brings CUDA's libraries. Triton compiles a launcher in C when a kernel first runs.
FROM ${BASE} AS cuda
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${VARIANT} AS build
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy VIRTUAL_ENV=/opt/horocast
WORKDIR /source
COPY pyproject.toml requirements.lock ./
# Debian's own Python would refuse pip otherwise. Nothing of this stage but the venv is kept.
RUN PIP_BREAK_SYSTEM_PACKAGES=1 pip install "$(grep '^uv==' requirements.lock)" \
    && uv venv "$VIRTUAL_ENV" \
    && uv pip install --constraint requirements.lock --requirements pyproject.toml
COPY . .
RUN uv pip install --no-deps .

FROM ${VARIANT}
COPY --from=build /opt/horocast /opt/horocast
RUN useradd --uid 10001 --user-group --home-dir /cache horocast \
    && install --directory --owner horocast --group horocast /cache /state
# Kernels are compiled for the processor that runs them, so the cache fills at run time.
ENV PATH=/opt/horocast/bin:$PATH \
    HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba \
    HOROCAST_STATE=/state \
    HOROCAST_HTTP=0.0.0.0:8750
USER 10001:10001
WORKDIR /cache
EXPOSE 8750
ENTRYPOINT ["horocast"]
CMD ["serve"]
