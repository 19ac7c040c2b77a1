# An image with hutch in it. docs/containers.md has the flags that it must be run with.

# Debian 12 or later, or Ubuntu 24.04 or later.
ARG BASE=debian:12-slim

FROM ${BASE} AS package
# A package from `./dev package`, to install instead of compiling one.
ARG DEB=""
COPY . /source
WORKDIR /source
RUN if [ -n "$DEB" ]; then cp "$DEB" /hutch.deb; else packaging/compile-deb /hutch.deb; fi

FROM ${BASE}
# Commands can run only the programs that are installed here.
ARG PACKAGES=""
COPY --from=package /hutch.deb /source/packaging/container-entrypoint /usr/local/lib/hutch/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        /usr/local/lib/hutch/hutch.deb ca-certificates python3 ${PACKAGES} \
    && rm -rf /usr/local/lib/hutch/hutch.deb /var/lib/apt/lists/*
ENV HUTCH_CGROUP=/sys/fs/cgroup
VOLUME /var/lib/hutch
ENTRYPOINT ["/usr/local/lib/hutch/container-entrypoint"]
CMD ["hutch", "verify"]
