# shellcheck shell=bash disable=SC2034
# What the scripts that build and run libprobe for another ISA have in common.

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=$top/build-cross
# shellcheck source=scripts/packages
source "$top/scripts/packages"
# shellcheck source=tests/cross/checks.sh
source "$top/tests/cross/checks.sh"

die() {
	printf '%s: ' "${0##*/}" >&2
	printf '%s\n' "$@" >&2
	exit 2
}

# Sets the names that an ISA goes by, its C compiler, and the command that runs its programs.
describe_isa() {
	isa=$1
	case $isa in
	aarch64)
		machine=aarch64 triplet=aarch64-linux-gnu debian_arch=arm64 debian_kernel=arm64
		;;
	ppc64)
		machine=ppc64le triplet=powerpc64le-linux-gnu debian_arch=ppc64el debian_kernel=powerpc64le
		;;
	*) die "unknown ISA '$isa': choose aarch64 or ppc64" ;;
	esac
	qemu_user=qemu-$machine
	sysroot=$cache/sysroot-$isa
	if is_native; then
		root='' compiler=(cc) runner=()
	else
		root=$sysroot compiler=("$triplet-gcc" "--sysroot=$root") runner=("$qemu_user" -L "$root")
	fi
}

is_native() {
	[[ $(uname -m) == "$machine" ]]
}

need_toolchain() {
	if is_native; then
		need_packages g++ meson ninja-build pkg-config libcapstone-dev libelf-dev liblzma-dev libiberty-dev \
			libdw-dev zlib1g-dev libunwind-dev libcmocka-dev systemtap-sdt-dev
	else
		need_packages "g++-$triplet" meson ninja-build pkg-config qemu-user
	fi
}

# choose_isas [ISA...]: sets `isas`, to both by default, and installs their tools.
choose_isas() {
	local name

	isas=("$@")
	((${#isas[@]})) || isas=(aarch64 ppc64)
	for name in "${isas[@]}"; do
		describe_isa "$name"
		need_toolchain
	done
}

# compile BUILD FLAGS [TARGET...]: builds the project for the current ISA, with these extra compiler flags.
compile() {
	local options=(--werror "-Dc_args=$2" "-Dcpp_args=$2")

	if ! is_native; then
		"$top/scripts/sysroot" "$isa" "$sysroot" || return
		options+=(--cross-file "$sysroot.ini")
	fi
	[[ -f $1/build.ninja ]] || meson setup "${options[@]}" "$1" "$top" || return
	ninja -k 0 -C "$1" "${@:3}" | sed '/^\[[0-9]*\/[0-9]*\] /d'
}

# each_isa FUNCTION: runs it for all of `isas` at once, and adds up what it reports.
each_isa() {
	local name

	ulimit -c 0
	for name in "${isas[@]}"; do
		run_for_isa "$name" "$1" &
	done | tally
}

# A job of its own keeps errexit in force, which a command before || loses.
run_for_isa() {
	describe_isa "$1"
	"$2" &
	wait $! || report "$isa stopped early" 0 1 0 0
}
