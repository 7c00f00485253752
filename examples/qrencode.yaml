# vfs-mcp ROOT --commands examples/qrencode.yaml
# Needs bubblewrap and qrencode (Debian and Ubuntu: apt install bubblewrap qrencode). See docs/commands.md.
version: 1
tools:
  - name: qrencode
    description: >-
      Generate a QR code and write it to /thread/qrcode.png.
      Files written to /thread are handed to the user; anything written elsewhere is lost.
    parameters:
      type: object
      properties:
        args:
          type: string
          description: "Arguments for qrencode, quoted as for a shell. Example: -o /thread/qrcode.png 'www.example.com'"
      required: [args]
    sandbox:
      command: [qrencode, "{{args|into}}"]
    # Or, in place of `sandbox`, an image whose entry point is qrencode:
    # container:
    #   image: IMAGE
    #   command: ["{{args}}"]
