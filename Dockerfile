# With --build-arg BINARY=<path in the context>, a statically linked binary is taken instead of built.
ARG BINARY=""
ARG STAGE=${BINARY:+prebuilt}

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN scripts/static-binary --release /plimsoll

FROM scratch AS prebuilt
ARG BINARY
COPY ${BINARY} /plimsoll

FROM ${STAGE:-build} AS binary

FROM scratch
COPY --from=binary --chmod=0555 /plimsoll /plimsoll
USER 65532:65532
ENTRYPOINT ["/plimsoll"]
