# With --build-arg BINARY=<path in the context>, a statically linked binary is taken instead of built.
# Only the stage that is chosen runs, with BuildKit and with buildah.
ARG BINARY=""

FROM rust:1.95-bookworm AS binary
WORKDIR /source
COPY . .
RUN scripts/static-binary --release /plimsoll

FROM scratch AS binary-prebuilt
ARG BINARY
COPY ${BINARY} /plimsoll

FROM binary${BINARY:+-prebuilt} AS chosen

FROM scratch
COPY --from=chosen --chmod=0555 /plimsoll /plimsoll
USER 65532:65532
ENTRYPOINT ["/plimsoll"]
