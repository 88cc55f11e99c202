# The systemd unit's script. It outlives the runtime, the kubelet and the pod. The provider puts the function
# "command_line", which calls "launch", and the variables "reboot" and NODE_NAME before it.
cd "${0%/*}" || exit 0
exec 9>../lock
flock 9
mkdir started || exit 0
sync

# An absolute path names the image's file, except for a program that the host has among its own.
launch() {
	case $1 in
	/bin/* | /sbin/* | /usr/bin/* | /usr/sbin/*) [ ! -e "$1" ] || exec "$@" ;;
	esac
	case $1 in
	/*) [ ! -e ".$1" ] || exec ".$@" ;;
	esac
	exec "$@"
}
(umask 022 && cd files && export HOME=/root NODE_NAME && command_line) </dev/null >log 2>&1 9>&-
status=$?

echo "$status" >exit.new
mv exit.new exit
rm -rf files run
sync
if [ "$status" = 0 ] && "$reboot"; then systemctl reboot; fi
