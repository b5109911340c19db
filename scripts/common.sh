# shellcheck shell=bash
# Sourced by the scripts that run from the top of the checkout.
#
# A sandbox is a temporary directory with copies of the staged server and of the tests. Commands run
# in it with a clean environment and, under root, as a user who needs no access to the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export PG_CONFIG=${PG_CONFIG:-pg_config}

if ((EUID == 0)); then
    tools=${YEZZEY_TOOLS:-/var/cache/yezzey}
else
    tools=${YEZZEY_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/yezzey}
fi

# The major versions that "make check" tries besides that of PG_CONFIG.
# shellcheck disable=SC2034
other_versions=${OTHER_VERSIONS-18}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the build directory of the server that PG_CONFIG names.
get_build_directory() {
    "$PG_CONFIG" --version | sed 's|^PostgreSQL \([0-9]*\).*|build/pg\1|'
}

# Prints the path of a program that is on the PATH or was installed by install-tools.
find_tool() {
    PATH=$PATH:$tools/$1/bin command -v "$1"
}

# Prints the path of a major version's pg_config: Debian's, or one installed by install-tools.
find_pg_config() {
    local prefix
    for prefix in "/usr/lib/postgresql/$1" "$tools/pg$1"; do
        [[ -x $prefix/bin/postgres ]] && command -v "$prefix/bin/pg_config" && return
    done
}

get_server_user() {
    id -un postgres 2>/dev/null || echo nobody
}

run_as_server_user() {
    if ((EUID == 0)); then
        setpriv --reuid "$(get_server_user)" --regid "$(id -g "$(get_server_user)")" --clear-groups "$@"
    else
        "$@"
    fi
}

give_to_server_user() {
    ((EUID != 0)) || chown -hR "$(get_server_user):" "$@"
}

# Copies the stage of PG_CONFIG's server to the directory $1 in a sandbox.
copy_stage() {
    rm -rf "$1"
    cp -a "$(get_build_directory)/stage" "$1"
    # conda-forge's programs use absolute library paths, which are padded so that an installer can
    # rewrite them. Rewrite them for the copy.
    [[ $("$1/bin/pg_config" --pkglibdir) == "$(realpath "$1")"/* ]] ||
        STAGE=$1 LIB=$("$PG_CONFIG" --pkglibdir) SHARE=$("$PG_CONFIG" --sharedir) perl -0777 -i -pe '
            my $prefix_length = length $ENV{STAGE};
            s/(\Q$ENV{LIB}\E|\Q$ENV{SHARE}\E)\0{$prefix_length}\0/$ENV{STAGE}$1\0/g
        ' "$1"/bin/{postgres,pg_config}
    give_to_server_user "$1"
}

# Prints the path of a new sandbox.
create_sandbox() {
    local sandbox tool path
    sandbox=$(mktemp -d -t yezzey.XXXXXX)
    mkdir "$sandbox"/{tools,tmp,log}
    cp -a -t "$sandbox" test sql expected scripts docs README.md
    for tool in minio weed duckdb; do
        path=$(realpath -eq "$(find_tool $tool)") || continue
        if run_as_server_user test -x "$path"; then
            ln -s "$path" "$sandbox/tools/$tool"
        else
            cp "$path" "$sandbox/tools/$tool"
        fi
    done
    give_to_server_user "$sandbox"
    copy_stage "$sandbox/server"
    echo "$sandbox"
}

# Usage: run_in_sandbox SANDBOX COMMAND...
run_in_sandbox() {
    local sandbox=$1 name inherited=() pgxs modules=(/usr/lib/postgresql/*/lib/pgxs/src/test/perl)
    shift
    for name in "${!YEZZEY_@}" "${!PG_TEST_@}"; do
        inherited+=("$name=${!name}")
    done
    # Not every build of the server ships the TAP modules, and Debian's work with any later version.
    pgxs=$(dirname "$("$PG_CONFIG" --pgxs)")/..
    run_as_server_user env -i -C "$sandbox" "${inherited[@]}" \
        YEZZEY_SANDBOX="$sandbox" HOME="$sandbox" TMPDIR="$sandbox/tmp" LANG=C.UTF-8 \
        PATH="$sandbox/server/bin:$sandbox/tools:$sandbox/scripts:/usr/local/bin:/usr/bin:/bin" \
        PERL5LIB="$sandbox/test/lib:${modules[0]}:$pgxs/test/perl" \
        PG_REGRESS="$pgxs/test/regress/pg_regress" \
        PG_ISOLATION_REGRESS="$pgxs/test/isolation/pg_isolation_regress" \
        AWS_EC2_METADATA_DISABLED=true "$@"
}

# Prints the ids of the processes that were started in the sandbox $1. A server overwrites its
# environment, so it is recognized by the path of its executable.
list_sandbox_processes() {
    {
        run_as_server_user grep -lzxF "YEZZEY_SANDBOX=$1" /proc/[0-9]*/environ
        run_as_server_user find /proc/[0-9]*/exe -maxdepth 0 -lname "$1/*"
    } 2>/dev/null | cut -d/ -f3 | sort -u
}

# Terminates the processes of the sandbox $1, and removes it.
remove_sandbox() {
    local signal processes
    # SIGQUIT lets a server release its shared memory.
    for signal in QUIT 0 0 0 0 KILL KILL KILL; do
        mapfile -t processes < <(list_sandbox_processes "$1")
        ((${#processes[@]} > 0)) || break
        kill -s $signal "${processes[@]}" 2>/dev/null || true
        sleep 0.2
    done
    chmod -R u+rwX "$1"
    rm -rf "$1"
}

# Sets $sandbox to a new sandbox that lasts until the script exits.
open_sandbox() {
    sandbox=$(create_sandbox)
    trap 'remove_sandbox "$sandbox"' EXIT
}
