# From the top of the repository:
#   docker build -f tools/container/Dockerfile -t onmt .
#   docker run --rm --gpus all onmt onmt devices
ARG CUDA_VERSION=13.0.0

FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04 AS toolkit

# Debian 12 is where the project is built and tested.
FROM debian:12 AS build
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/
ENV PATH=/usr/local/cuda/bin:$PATH
COPY . /onmt
RUN /onmt/tools/package -DONMT_TESTS=OFF && mkdir /opt/onmt && \
    tar -xf /onmt/build/packages/onmt-*.tar.gz -C /opt/onmt --strip-components=1

# This image brings cuBLASLt and NCCL.
FROM nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu24.04
COPY --from=build /opt/onmt /opt/onmt
ENV PATH=/opt/onmt/bin:$PATH
# NVIDIA's entry point prints a banner to stdout, where translations go.
ENTRYPOINT []
CMD ["onmt", "devices"]
