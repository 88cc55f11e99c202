# Runs in the host's mount namespace, started by the pod whose shell has the process id $1. It starts the run $RUN_ID
# unless that has ever started, waits for it, and prints how it ended. A later pod may take over at any point.
set -eu
umask 077
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
image=/proc/$1/root
mkdir -p /var/lib/kubecycle/in-place
cd /var/lib/kubecycle/in-place

# A command holds the lock for as long as it runs, so no two overlap.
exec 9>lock
flock 9
if [ ! -e "$RUN_ID/started" ]; then
	rm -rf run-*
	mkdir -p "$RUN_ID/files"
	for entry in "$image"/* "$image"/.[!.]*; do
		case ${entry##*/} in
		dev | proc | sys | rootfs) ;;
		*) [ ! -e "$entry" ] || cp -ax "$entry" "$RUN_ID/files/" ;;
		esac
	done
	# The host may have booted since its Node last said. Neither boot counts as the one after the command.
	printf %s "$BOOT_ID,$(cat /proc/sys/kernel/random/boot_id)" >"$RUN_ID/boot"
	printf %s "$RUN" >"$RUN_ID/run"
	# After an upgrade of libc, needrestart restarts the unit under the very command that runs it. That ends only the outer shell.
	systemd-run --property=KillMode=process --unit="kubecycle-in-place-$RUN_ID-$$" /bin/sh -c "/bin/sh $PWD/$RUN_ID/run; exit" >&2 9>&-
	flock -u 9
	tries=0
	until [ -e "$RUN_ID/started" ]; do
		[ $((tries += 1)) -le 120 ] || { echo "systemd has not started the unit" >&2; exit 1; }
		sleep 0.5
	done
	flock 9
fi

cd "$RUN_ID"
echo "$(cat exit 2>/dev/null || echo none) $(cat boot)"
tail -c 2000 log 2>/dev/null || true
