# Upgrades nodeboot and the packages of Debian or Ubuntu nodes, and reboots those that need it. docs/patching.md says more.
- name: Patch every node
  hosts: nodes
  become: true
  tasks:
    - name: Copy nodeboot's package
      ansible.builtin.copy:
        src: '{{ nodeboot_deb }}'
        dest: /var/cache/nodeboot.deb
        mode: '0644'
    - name: Install it, which restarts a running daemon
      ansible.builtin.apt:
        deb: /var/cache/nodeboot.deb
    - name: Run the daemon
      ansible.builtin.systemd_service:
        name: nodeboot
        enabled: true
        state: started
    - name: Upgrade the other packages
      ansible.builtin.apt:
        update_cache: true
        upgrade: safe

- name: Reboot the nodes that need it
  hosts: admin
  tasks:
    - name: Wait until every node is healthy
      ansible.builtin.command: nodeboot status --cluster --kubeconfig {{ kubeconfig | quote }}
      register: health
      until: health.rc == 0
      retries: 20
      delay: 6
      changed_when: false
    - name: Drain and reboot them, one at a time
      ansible.builtin.command: nodeboot rollout reboot --if-required --yes -o json --kubeconfig {{ kubeconfig | quote }}
      register: rollout
      changed_when: (rollout.stdout | from_json).changed
