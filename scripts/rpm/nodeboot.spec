# scripts/package/rpm.js defines the macros. The scriptlets do what those in scripts/deb do.

# Stripping would break the executable, so nothing may touch the files.
%global __os_install_post %{nil}
%global debug_package %{nil}
# These links would clash with those of the Node.js that it was made from.
%global _build_id_links none
# Every rpm reads gzip, and a host in FIPS mode refuses MD5 digests.
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8
%global _buildhost localhost

Name: nodeboot
Version: %{nodeboot_version}
Release: %{nodeboot_revision}
Summary: %{nodeboot_summary}
License: %{nodeboot_license}
# The private libraries are for no other package.
AutoProv: no
Provides: bundled(nodejs) = %{nodejs_version}

%description
%{nodeboot_description}.

%install
cp -a '%{nodeboot_tree}/.' '%{buildroot}'

%post
# Installing enables nothing. An upgrade restarts a running daemon.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  systemctl try-restart --no-block nodeboot.service || true
fi

%preun
# The argument counts the versions that will be left, so it is 1 in an upgrade.
if [ "$1" = 0 ]; then
  if grep -qs '^ExecStart=/usr/bin/nodeboot ' /etc/systemd/system/nodeboot-balancer.service; then
    echo "This node reaches its cluster through nodeboot's balancer. First run 'nodeboot reset', or move the cluster to another endpoint." >&2
    exit 1
  fi
  if [ -d /run/systemd/system ]; then systemctl stop nodeboot.service || true; fi
  rm -f /etc/systemd/system/multi-user.target.wants/nodeboot.service
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi

%files
/usr/bin/nodeboot
%{?private_folder}
/usr/lib/systemd/system/nodeboot.service
/usr/share/bash-completion/completions/nodeboot
%doc /usr/share/man/man*/nodeboot*
%dir /usr/share/licenses/nodeboot
%license /usr/share/licenses/nodeboot/LICENSES
