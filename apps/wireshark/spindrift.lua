-- A Wireshark dissector for Ultra Ethernet Transport 1.0, and for UFH, Unified Local and CSIG, as Spindrift reads them.
--
--   tshark -X lua_script:spindrift.lua -r capture.pcap -Y 'uet.pds.retx == 1'
--
-- or copy it to ~/.local/lib/wireshark/plugins. Fields are named as by `spindrift decode`, after "uet.".
-- CNPs are RoCEv2 frames, which Wireshark decodes by itself.

local uet = Proto("uet", "Ultra Ethernet Transport")

-- No packet says these; they are the fabric's.
uet.prefs.udp_port = Pref.uint("UDP port", 4793, "The destination port of UET over UDP")
uet.prefs.ip_protocol = Pref.uint("IP protocol", 253, "The protocol number of UET directly over IP")
uet.prefs.crc = Pref.bool("Packets end in a CRC", true, "Off for a fabric with crc = off")
uet.prefs.check_crc = Pref.bool("Validate the CRC", false, "Slow on large captures")
uet.prefs.trimmed_dscp = Pref.uint("DSCP of trimmed packets", 9, "Set by the switch that trims")
uet.prefs.last_hop_dscp = Pref.uint("DSCP of packets trimmed at the last hop", 13, "Set by the last switch")

---------------------------------------------------------------------------------------------------- Code points

local function numbered(first, words)
    local names = {}
    for word in words:gmatch("%S+") do
        if word ~= "-" then names[first] = word end
        first = first + 1
    end
    return names
end

local NAMES = {
    ["pds.type"] = numbered(1, [[TSS RUD_REQ ROD_REQ RUDI_REQ RUDI_RESP UUD_REQ ACK ACK_CC ACK_CCX NACK CP NACK_CCX
        RUD_CC_REQ ROD_CC_REQ RODL_REQ]]),
    ["pds.next_hdr"] = numbered(0, [[NONE REQUEST_SMALL REQUEST_MEDIUM REQUEST_STD RESPONSE RESPONSE_DATA
        RESPONSE_DATA_SMALL UNIFIED_REQUEST UNIFIED_RESPONSE]]),
    ["csig.t"] = numbered(0, "ABW ABW_SHARE DELAY QUEUE"),
    ["pds.ctl_type"] = numbered(0, [[NOOP ACK_REQUEST CLEAR_COMMAND CLEAR_REQUEST CLOSE_COMMAND CLOSE_REQUEST PROBE
        CREDIT CREDIT_REQUEST NEGOTIATION]]),
    ["pds.req"] = numbered(0, "NONE CLEAR CLOSE"),
    ["pds.cc_type"] = numbered(0, "NSCC CREDIT"),
    ["pds.nack_code"] = numbered(1, [[TRIMMED TRIMMED_LASTHOP TRIMMED_ACK NO_PDC_AVAIL NO_CCC_AVAIL NO_BITMAP
        NO_PKT_BUFFER NO_GTD_DEL_AVAIL NO_SES_MSG_AVAIL NO_RESOURCE PSN_OOR_WINDOW - ROD_OOO INV_DPDCID
        PDC_HDR_MISMATCH CLOSING CLOSING_IN_ERR PKT_NOT_RCVD GTD_RESP_UNAVAIL ACK_WITH_DATA INVALID_SYN
        PDC_MODE_MISMATCH NEW_START_PSN RCVD_SES_PROCG UNEXP_EVENT RCVR_INFER_LOSS]]),
    ["ses.list"] = numbered(0, "EXPECTED OVERFLOW"),
    ["ses.return_code"] = numbered(0, [[NULL OK BAD_GENERATION DISABLED DISABLED_GEN NO_MATCH UNSUPPORTED_OP
        UNSUPPORTED_SIZE AT_INVALID AT_PERM AT_ATS_ERROR AT_NO_TRANS AT_OUT_OF_RANGE HOST_POISONED
        HOST_UNSUCCESS_CMPL AMO_UNSUPPORTED_OP AMO_UNSUPPORTED_DT AMO_UNSUPPORTED_SIZE AMO_UNALIGNED AMO_FP_NAN
        AMO_FP_UNDERFLOW AMO_FP_OVERFLOW AMO_FP_INEXACT PERM_VIOLATION OP_VIOLATION BAD_INDEX BAD_PID BAD_JOB_ID
        BAD_MKEY BAD_ADDR CANCELLED UNDELIVERABLE UNCOR UNCOR_TRNSNT TOO_LONG INITIATOR_ERROR DROPPED]]),
    ["ses.atomic_opcode"] = numbered(0, [[MIN MAX SUM DIFF PROD LOR LAND BOR BAND LXOR BXOR READ WRITE CSWAP CSWAP_NE
        CSWAP_LE CSWAP_LT CSWAP_GE CSWAP_GT MSWAP INVAL]]),
    ["ses.atomic_datatype"] = numbered(0, [[INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 INT128 UINT128 FLOAT
        DOUBLE FLOAT_COMPLEX DOUBLE_COMPLEX LONG_DOUBLE LONG_DOUBLE_COMPLEX BF16 FP16]]),
}
local FRAGMENT_TYPE = 29 -- an extension
NAMES["pds.type"][FRAGMENT_TYPE] = "FRAGMENT"
NAMES["reflection.t"] = NAMES["csig.t"]
for code, name in pairs(numbered(0xfd, "EXP_NACK_NORMAL EXP_NACK_ERR EXP_NACK_FATAL")) do
    NAMES["pds.nack_code"][code] = name
end

-- ses.opcode has two number spaces.
local REQUESTS = numbered(0, [[NO_OP WRITE READ ATOMIC FETCHING_ATOMIC SEND RENDEZVOUS_SEND DATAGRAM_SEND
    DEFERRABLE_SEND TAGGED_SEND RENDEZVOUS_TSEND DEFERRABLE_TSEND DEFERRABLE_RTR TSEND_ATOMIC TSEND_FETCH_ATOMIC
    MSG_ERROR SYNC_WRITE SYNC_ATOMIC]])
local RESPONSES = numbered(0, "DEFAULT_RESPONSE RESPONSE RESPONSE_W_DATA NO_RESPONSE")

---------------------------------------------------------------------------------------------------- Layouts

-- A layout lists its fields in wire order as name:bits. "-" is reserved, and "s" before the bits is signed.
-- Where bits have several meanings, when() picks the layout from the fields read so far.

local function when(field, values, layout, otherwise)
    return { field = field, values = values, layout = layout, otherwise = otherwise or "" }
end

local CONNECTION = { "psn:32 spdcid:16", when("pds.syn", { 1 }, "pdc_info:4 psn_offset:12", "dpdcid:16") }
local REQ = { "next_hdr:4 -:2 retx:1 ar:1 syn:1 -:2 clear_psn_offset:s16", CONNECTION }
local REQ_CC = { REQ, "ccc_id:8 credit_target:24" }
local ACK = {
    "next_hdr:4 -:1 m:1 retx:1 p:1 req:2 -:1",
    when("pds.p", { 1 }, "probe_opaque:16", "ack_psn_offset:s16"),
    "cack_psn:32 spdcid:16 dpdcid:16",
}
local SACK = "cc_flags:4 mpr:8 sack_psn_offset:s16 sack_bitmap:64"
local CC_STATE = when("pds.cc_type", { 0 }, "service_time:16 restore_cwnd:1 rcv_cwnd_pend:7 rcvd_bytes:24 ooo_count:16",
    when("pds.cc_type", { 1 }, "credit:24 -:24 ooo_count:16", "cc_state:64"))
local NACK = {
    "next_hdr:4 -:1 m:1 retx:1 nt:1 -:3 nack_code:8 vendor_code:8",
    when("pds.nt", { 1 }, "pkt_id:32", "nack_psn:32"),
    "spdcid:16 dpdcid:16 payload:32",
}

local PDS = { -- by pds.type, which comes before each
    [2] = REQ,
    [3] = REQ,
    [4] = "next_hdr:4 -:2 retx:1 -:20 pkt_id:32",
    [5] = "next_hdr:4 -:1 m:1 retx:1 -:20 pkt_id:32",
    [6] = "next_hdr:4 -:23",
    [7] = ACK,
    [8] = { ACK, "cc_type:4", SACK, CC_STATE },
    [9] = { ACK, "ccx_type:4", SACK, "ccx_state_hi:64 ccx_state_lo:64" },
    [10] = NACK,
    [11] = { "ctl_type:4 -:1 isrod:1 retx:1 ar:1 syn:1 -:2 probe_opaque:16", CONNECTION, "payload:32" },
    [12] = { NACK, "nccx_type:4 nccx_state_hi:60 nccx_state_lo:64" },
    [13] = REQ_CC,
    [14] = REQ_CC,
    [15] = {
        "next_hdr:4 -:1 cack:1 retx:1 ar:1 syn:1 -:2",
        when("pds.cack", { 1 }, "rev_cack_psn_lsb:16", "clear_psn_offset:s16"),
        CONNECTION,
    },
}

local FLAGS = "-:2 opcode:6 version:2 dc:1 ie:1 rel:1"
local TARGET = "ri_generation:8 job_id:24 -:4 pid_on_fep:12 -:4 resource_index:12"
local TOKENS = "restart_token_hi:32 restart_token_lo:32"
local RESULT = "list:2 opcode:6 version:2 return_code:6"
local RNDV = "eager_length:32 read_ri_generation:8 read_pid_on_fep:12 read_resource_index:12 read_offset:64 "
    .. "read_memory_key:64"
local ATOMIC = {
    "atomic_opcode:8 atomic_datatype:8 atomic_control:8 -:8",
    when("ses.atomic_opcode", { 13, 14, 15, 16, 17, 18, 19 }, "compare_hi:64 compare_lo:64 swap_hi:64 swap_lo:64"),
}
local EXTENSION = {
    when("ses.opcode", { 16, 17 }, "sync_group:16 sync_count:16"),
    when("ses.opcode", { 3, 4, 13, 14, 17 }, ATOMIC, when("ses.opcode", { 6, 10 }, RNDV)),
}

local SES = { -- by pds.next_hdr
    [1] = { FLAGS, "-:1 eom:1 som:1 -:2 request_length:14", TARGET, "buffer_offset:64", EXTENSION },
    [2] = {
        FLAGS, "hd:1 eom:1 som:1 -:2 request_length:14", TARGET,
        when("ses.hd", { 1 }, "header_data:64", "buffer_offset:64"),
        "initiator:32 match_bits:64", EXTENSION,
    },
    [3] = {
        FLAGS, "hd:1 eom:1 som:1 message_id:16", TARGET,
        when("ses.opcode", { 8, 11 }, TOKENS, "buffer_offset:64"),
        "initiator:32",
        when("ses.opcode", { 12 }, TOKENS, "match_bits:64"),
        when("ses.som", { 1 }, "header_data:64", "-:18 payload_length:14 message_offset:32"),
        "request_length:32", EXTENSION,
    },
    [4] = { RESULT, "message_id:16 ri_generation:8 job_id:24 modified_length:32" },
    [5] = {
        RESULT, "response_message_id:16 -:8 job_id:24 read_request_message_id:16 -:2 payload_length:14",
        "modified_length:32 message_offset:32",
    },
    [6] = { RESULT, "-:2 payload_length:14 -:8 job_id:24 original_request_psn:32" },
}

-- The messages of the Unified Local profile. What their headers split or inherit is put together by hand.
local UNIFIED_REQUEST = "ac:1 mm:1 opcode:6 version:2 dc:1 ie:1 job_id:8"
local UNIFIED_RESPONSE = "-:1 mm:1 opcode:6 version:2 return_code:6 ehl:2 payload_length:14"
local UNIFIED_ATOMIC = "atomic_opcode:8 atomic_datatype:8 atomic_control:8 -:8"
local EXTENSIONS = { [0] = "", "extension:32", "extension:64", "extension_hi:64 extension:64" } -- by ses.ehl
local RODL_TYPE, ACK_TYPE, UNIFIED_REQUESTS, UNIFIED_RESPONSES, MOST_MESSAGES = 15, 7, 7, 8, 16

local UFH = {
    "-:1 w:1 -:5 m:1",
    when("ufh.w", { 1 }, "-:28 destination:12 -:8 dscp:6 ecn:2 -:20 source:12 -:16",
        "-:8 destination:32 hop_limit:4 -:4 dscp:6 ecn:2 source:32 -:16"),
}
local UFH_ETHERTYPE, LEAST_FRAME = 0xE790, 60

local COMPACT_TAG, WIDE_TAG = "t:3 -:1 s:5 lm:6 d:1", "lm:15 d:1 t:4 s:20 -:8" -- after the TPID
local COMPACT_TPID, WIDE_TPID, FIRST_CSIG_CCX_TYPE = 0x88B5, 0x88B6, 14

local TSS = { "type:5 sp:1 -:1 an:1 sdi:24", when("tss.sp", { 1 }, "ssi:32"), "epoch:16 counter:48" }
local TSS_TYPE, ICV_BYTES, CRC_BYTES = 1, 16, 4

---------------------------------------------------------------------------------------------------- Fields

local widest = {} -- bits by field name, negative if signed

-- Turns a layout's text into rows, and notes its fields.
local function compile(layer, layout, rows)
    rows = rows or {}
    if type(layout) == "string" then
        for short, signed, bits in layout:gmatch("(%S+):(s?)(%d+)") do
            local row = { name = short ~= "-" and layer .. "." .. short, bits = tonumber(bits), signed = signed == "s" }
            if row.name then widest[row.name] = row.signed and -row.bits or math.max(widest[row.name] or 0, row.bits) end
            rows[#rows + 1] = row
        end
    elseif layout.field then
        local choice = { field = layout.field, cases = {}, otherwise = compile(layer, layout.otherwise) }
        for _, value in ipairs(layout.values) do choice.cases[value] = compile(layer, layout.layout) end
        rows[#rows + 1] = choice
    else
        for _, part in ipairs(layout) do compile(layer, part, rows) end
    end
    return rows
end

for number, layout in pairs(PDS) do PDS[number] = compile("pds", { "type:5", layout }) end
for number, layout in pairs(SES) do SES[number] = compile("ses", layout) end
TSS = compile("tss", TSS)
local FRAGMENT = compile("fragment", "index:11 endpoint:16 id:32 total:16 payload_mtu:16", compile("pds", "type:5"))
local ENTROPY = compile("pds", "entropy:16 -:16")
local UFH_ENTROPY = compile("pds", "entropy:16")
UFH = compile("ufh", UFH)
UNIFIED_REQUEST, UNIFIED_RESPONSE = compile("ses", UNIFIED_REQUEST), compile("ses", UNIFIED_RESPONSE)
UNIFIED_ATOMIC = compile("ses", UNIFIED_ATOMIC)
for ehl = 0, 3 do EXTENSIONS[ehl] = compile("ses", EXTENSIONS[ehl]) end
local TAGS = { [COMPACT_TPID] = compile("csig", COMPACT_TAG), [WIDE_TPID] = compile("csig", WIDE_TAG) }
local REFLECTION = compile("reflection", { "wide:4",
    when("reflection.wide", { 1 }, { "-:12", WIDE_TAG }, { "-:44", COMPACT_TAG }) })
compile("csig", "wide:1")
compile("ses", "length:14 address:60 address_offset:s32")
compile("ip", "version:4 dscp:6 ecn:2")
compile("udp", "src_port:16 dst_port:16 length:16 checksum:16")

local fields = {
    payload = ProtoField.bytes("uet.payload", "payload"),
    encrypted = ProtoField.bytes("uet.tss.encrypted", "encrypted"),
    icv = ProtoField.bytes("uet.tss.icv", "icv"),
    crc = ProtoField.uint32("uet.crc", "crc", base.DEC_HEX),
    crc_alias = ProtoField.uint32("uet.uet.crc", "crc", base.DEC_HEX), -- decode's name for it is uet.crc
}
for name, bits in pairs(widest) do
    local make = bits < 0 and ProtoField.int32 or bits > 32 and ProtoField.uint64 or ProtoField.uint32
    fields[name] = make("uet." .. name, name:match("%.(.*)"), bits > 32 and base.DEC_HEX or base.DEC, NAMES[name])
end
uet.fields = fields

local experts = {
    cut = ProtoExpert.new("uet.truncated", "Shorter than its headers", expert.group.MALFORMED, expert.severity.ERROR),
    unknown = ProtoExpert.new("uet.unknown", "Unknown header type", expert.group.UNDECODED, expert.severity.WARN),
    trimmed = ProtoExpert.new("uet.trimmed", "Trimmed by a switch", expert.group.SEQUENCE, expert.severity.NOTE),
    bad_crc = ProtoExpert.new("uet.bad_crc", "Wrong CRC", expert.group.CHECKSUM, expert.severity.ERROR),
}
uet.experts = experts

local outer = {}
for name in ([[eth.dst eth.src ip.dsfield ip.src ip.dst ipv6.tclass ipv6.src ipv6.dst udp.srcport udp.dstport udp.length
    udp.checksum]]):gmatch("%S+") do
    outer[name] = Field.new(name)
end

-- The last of its name, which in a tunnel is the one around this packet.
local function innermost(name)
    local all = { outer[name]() }
    return all[#all]
end

---------------------------------------------------------------------------------------------------- CRC-32C

local CRC_TABLE = {}
for byte = 0, 255 do
    local sum = byte
    for _ = 1, 8 do sum = bit.bxor(bit.rshift(sum, 1), bit.band(sum, 1) * 0x82F63B78) end
    CRC_TABLE[byte] = sum
end

local function crc32c(text)
    local sum = bit.bnot(0)
    for i = 1, #text do sum = bit.bxor(bit.rshift(sum, 8), CRC_TABLE[bit.band(bit.bxor(sum, text:byte(i)), 255)]) end
    return bit.bnot(sum) % 0x100000000
end

-- The four bytes after `text` that give this CRC. The CRC is linear, so running it backwards finds them.
local function hidden_word(text, crc)
    local rest = bit.bxor(crc32c(text .. "\0\0\0\0"), crc)
    for _ = 1, 32 do
        rest = bit.rshift(rest, 31) == 1 and bit.bor(bit.lshift(bit.bxor(rest, 0x82F63B78), 1), 1) or bit.lshift(rest, 1)
    end
    return bit.bswap(rest) % 0x100000000
end

---------------------------------------------------------------------------------------------------- Dissection

-- Reads rows at the packet's cursor. False if the packet ends first.
local function read(packet, rows, tree)
    for _, row in ipairs(rows) do
        if row.field then
            if not read(packet, row.cases[packet.values[row.field]] or row.otherwise, tree) then return false end
        elseif packet.bit + row.bits > packet.limit * 8 then
            return false
        else
            if row.name then
                local skip = packet.bit % 8
                local range = packet.tvb(math.floor(packet.bit / 8), math.ceil((skip + row.bits) / 8))
                local value = row.signed and range:int() or range:bitfield(skip, row.bits)
                packet.values[row.name] = value
                local widened = row.bits <= 32 and widest[row.name] > 32
                local item = tree:add(fields[row.name], range, widened and UInt64(value) or value)
                if row.name == "ses.opcode" then item:append_text(" (" .. (packet.opcodes[value] or "unknown") .. ")") end
            end
            packet.bit = packet.bit + row.bits
        end
    end
    return true
end

local function read_header(packet, title, rows)
    local start = math.floor(packet.bit / 8)
    local tree = packet.tree:add(packet.tvb(start, 0), title)
    local whole = read(packet, rows, tree)
    tree:set_len(math.ceil(packet.bit / 8) - start)
    if not whole and not packet.partial then packet.tree:add_proto_expert_info(experts.cut) end
    return whole
end

local UDP_FIELDS = { "src_port", "dst_port", "length", "checksum" }
local function udp_range(name) return innermost("udp." .. name:gsub("_", "")).range end

-- Gives the IP version, the traffic class, and the bytes before the payload that the CRC covers.
local function find_envelope(over_udp)
    local v4, v6 = innermost("ip.dsfield"), innermost("ipv6.tclass")
    local ip = v6 and (not v4 or v6.offset > v4.offset) and "ipv6" or "ip"
    local covered = innermost(ip .. ".src").range:bytes():raw() .. innermost(ip .. ".dst").range:bytes():raw()
    for _, name in ipairs(over_udp and UDP_FIELDS or {}) do
        covered = covered .. (name == "checksum" and "\0\0" or udp_range(name):bytes():raw())
    end
    return ip == "ip" and 4 or 6, (ip == "ip" and v4 or v6).value, covered
end

-- Repeats the IP and UDP fields under UET's names, and gives what the CRC covers of them.
local function read_envelope(packet, over_udp)
    local tree = packet.tree:add("Envelope"):set_generated()
    local function show(name, value)
        packet.values[name] = value
        tree:add(fields[name], value):set_generated()
    end
    local version, class, covered = find_envelope(over_udp)
    show("ip.version", version)
    show("ip.dscp", math.floor(class / 4))
    show("ip.ecn", class % 4)
    for _, name in ipairs(over_udp and UDP_FIELDS or {}) do show("udp." .. name, udp_range(name):uint()) end
    return covered
end

local function read_rest(packet, field)
    local start = math.floor(packet.bit / 8)
    packet.rest = packet.limit - start
    if packet.rest > 0 then packet.tree:add(field, packet.tvb(start, packet.rest)) end
end

-- Shows a value that has no bits of its own, or has them in several places.
local function show_made(packet, tree, name, range, value)
    packet.values[name] = value
    tree:add(fields[name], range, value)
end

local function has_bytes(packet, count) return packet.bit / 8 + count <= packet.limit end

local function read_unified_request(packet, tree)
    local values, start = packet.values, packet.bit / 8
    if not read(packet, UNIFIED_REQUEST, tree) then return nil end
    local size = values["ses.ac"] == 1 and 8 or 12
    if start + size > packet.limit or (size == 8 and not values["ses.address"]) then return nil end
    local header = packet.tvb(start, size)
    local length = header:bitfield(20, 12) + (size == 12 and header:bitfield(32, 2) * 4096 or 0)
    show_made(packet, tree, "ses.length", header(2, 3), length)
    show_made(packet, tree, "ses.ehl", header(4, 1), size == 12 and header:bitfield(34, 2) or values["ses.ehl"])
    local address
    if size == 12 then
        address = header(4, 8):uint64()
    else
        local step = header(4, 4):int()
        show_made(packet, tree, "ses.address_offset", header(4, 4), step)
        address = step < 0 and values["ses.address"] - UInt64(-step) or values["ses.address"] + UInt64(step)
    end
    show_made(packet, tree, "ses.address", header(4, size - 4), address:band(UInt64.max():rshift(4)))
    packet.bit = (start + size) * 8

    local opcode = REQUESTS[values["ses.opcode"]]
    if not read(packet, EXTENSIONS[values["ses.ehl"]], tree) then return nil end
    if (opcode == "ATOMIC" or opcode == "FETCHING_ATOMIC") and not read(packet, UNIFIED_ATOMIC, tree) then return nil end
    return (opcode == "NO_OP" or opcode == "READ") and 0 or length
end

local function read_unified_response(packet, tree)
    local whole = read(packet, UNIFIED_RESPONSE, tree) and read(packet, EXTENSIONS[packet.values["ses.ehl"]], tree)
    return whole and packet.values["ses.payload_length"] or nil
end

-- Each reader above gives the length of the payload that follows, or nil if the packet ends first.
local function read_messages(packet, next_header)
    local requests = next_header == UNIFIED_REQUESTS
    packet.opcodes, packet.rest = requests and REQUESTS or RESPONSES, 0
    for number = 1, MOST_MESSAGES do
        local start = math.min(packet.bit / 8, packet.limit - 1)
        local tree = packet.tree:add(packet.tvb(start, 0), "Message " .. number)
        local length = (requests and read_unified_request or read_unified_response)(packet, tree)
        if not length or not has_bytes(packet, length) then
            return packet.partial or packet.tree:add_proto_expert_info(experts.cut)
        end
        if length > 0 then tree:add(fields.payload, packet.tvb(packet.bit / 8, length)) end
        tree:set_len(packet.bit / 8 + length - start)
        packet.bit = packet.bit + math.ceil(length / 4) * 32
        packet.messages, packet.rest = number, packet.rest + length
        if packet.values["ses.mm"] == 0 then return end
    end
    packet.tree:add_proto_expert_info(experts.unknown)
end

-- The last 64 bits of an extended state, once more as the tag that they reflect.
local function read_reflection(packet)
    local ccx_type = packet.values["pds.ccx_type"] or packet.values["pds.nccx_type"] or 0
    if ccx_type < FIRST_CSIG_CCX_TYPE then return end
    -- The type is a private one, so with reserved bits set this is someone else's state.
    local digits = packet.tvb:bytes(packet.bit / 8 - 8, 8):tohex()
    if not (digits:match("^000000000000[02468ACE]") or digits:match("^1000.*00$")) then return end
    packet.bit = packet.bit - 64
    read_header(packet, "Reflected congestion signal", REFLECTION)
end

-- Gives the item of the CRC.
local function read_crc(packet)
    local trailer = packet.tvb(packet.tvb:len() - CRC_BYTES, CRC_BYTES)
    packet.tree:add(fields.crc_alias, trailer):set_hidden()
    return packet.tree:add(fields.crc, trailer), trailer:uint()
end

-- UFH has no length, so in the smallest frame only SES tells the payload from the padding.
local function drop_padding(packet)
    local values = packet.values
    local reads = packet.opcodes == REQUESTS and REQUESTS[values["ses.opcode"]] == "READ"
    local length = values["ses.payload_length"] or not reads and values["ses.request_length"] or 0
    packet.limit = math.min(packet.limit, packet.bit / 8 + length)
end

local function read_secured(packet)
    if not packet.partial then packet.limit = packet.limit - ICV_BYTES end
    if not read_header(packet, "Transport security", TSS) then return end
    read_rest(packet, fields.encrypted)
    if not packet.partial then packet.tree:add(fields.icv, packet.tvb(packet.limit, ICV_BYTES)) end
end

-- Where a key protects the whole frame, its fragments have no CRC. Their length shows which it is.
local function is_bare_fragment(tvb, start)
    if tvb:len() <= start + 12 or tvb(start, 1):bitfield(0, 5) ~= FRAGMENT_TYPE then return false end
    local stride = tvb(start + 10, 2):uint() + 48
    return tvb:len() - start - 12 == math.min(stride, tvb(start + 8, 2):uint() - tvb(start, 2):bitfield(5, 11) * stride)
end

-- `covered` is what the CRC starts with, up to byte `from` of the packet.
local function read_plain(packet, kind, covered, from)
    local has_crc = (uet.prefs.crc or packet.over_ufh) and not packet.partial
        and not is_bare_fragment(packet.tvb, math.floor(packet.bit / 8))
    if has_crc then packet.limit = packet.limit - CRC_BYTES end
    local crc_at = packet.limit
    local rows = kind == FRAGMENT_TYPE and FRAGMENT or PDS[kind]
    if not rows then return packet.tree:add_proto_expert_info(experts.unknown) end
    if not read_header(packet, rows == FRAGMENT and "Fragment" or "Packet delivery", rows) then return end
    read_reflection(packet)

    local next_header = packet.values["pds.next_hdr"] or 0
    if next_header == (kind == RODL_TYPE and UNIFIED_REQUESTS or kind == ACK_TYPE and UNIFIED_RESPONSES) then
        read_messages(packet, next_header)
    else
        if next_header ~= 0 then
            if not SES[next_header] then return packet.tree:add_proto_expert_info(experts.unknown) end
            packet.opcodes = next_header <= 3 and REQUESTS or RESPONSES
            if not read_header(packet, "Semantics", SES[next_header]) then return end
        end
        if packet.over_ufh and packet.tvb:len() <= LEAST_FRAME then drop_padding(packet) end
        read_rest(packet, fields.payload)
    end
    if not has_crc then return end

    local item, crc = read_crc(packet)
    if uet.prefs.check_crc and crc32c(covered .. packet.tvb:raw(from, crc_at - from)) ~= crc then
        item:add_proto_expert_info(experts.bad_crc)
    end
end

-- A request or an ACK whose PDS header is spread over the spare bits of a UFH_16.
local function read_short(packet, kind, covered)
    local tvb = packet.tvb
    local head = tvb(0, 20)
    local tree = packet.tree:add(tvb(0, kind == ACK_TYPE and 20 or 16), "Packet delivery")
    local function put(name, value) show_made(packet, tree, "pds." .. name, head, value) end
    local function put_bits(names, first)
        for name, bits in names:gmatch("(%S+):(%d+)") do
            if name ~= "-" then put(name, head:bitfield(first, tonumber(bits))) end
            first = first + tonumber(bits)
        end
    end

    local function text() return covered .. tvb:raw(14, tvb:len() - 14 - CRC_BYTES) end
    local crc = not packet.partial and tvb(tvb:len() - CRC_BYTES):uint()
    local holds = true
    put_bits("type:5 next_hdr:4", 8)
    put_bits("spdcid:12", 68)
    if kind == ACK_TYPE then
        put_bits("-:1 m:1 retx:1 -:1 req:2", 17)
        put("dpdcid", head:bitfield(24, 8) * 16 + head:bitfield(64, 4))
        put("ack_psn_offset", tvb(14, 2):int())
        put("cack_psn", tvb(16, 4):uint())
        holds = not (crc and uet.prefs.check_crc) or crc32c(text()) == crc
        packet.bit = 20 * 8
    else
        local state = head:bitfield(48, 4) * 0x100000 + head:bitfield(64, 4) * 0x10000 + tvb(14, 2):uint()
        put_bits("retx:1 ar:1 syn:1", 17)
        if packet.values["pds.syn"] == 1 then
            put_bits("pdc_info:2 psn_offset:10", 20)
            put("psn", state)
            holds = not (crc and uet.prefs.check_crc) or hidden_word(text(), crc) == state
        else
            put_bits("dpdcid:12", 20)
            put("clear_psn_offset", (math.floor(state / 4096) + 2048) % 4096 - 2048)
            put("rev_cack_psn_lsb", state % 4096)
            if crc then put("psn", hidden_word(text(), crc)) end
        end
        packet.bit = 16 * 8
    end

    if crc then packet.limit = packet.limit - CRC_BYTES end
    local next_header = packet.values["pds.next_hdr"]
    if next_header == (kind == ACK_TYPE and UNIFIED_RESPONSES or UNIFIED_REQUESTS) then
        read_messages(packet, next_header)
    elseif next_header ~= 0 or kind ~= ACK_TYPE then
        packet.tree:add_proto_expert_info(experts.unknown)
    end
    if not crc then return end
    local item = read_crc(packet)
    if not holds then item:add_proto_expert_info(experts.bad_crc) end
end

local function summary(packet, kind)
    local values = packet.values
    local words = { NAMES["pds.type"][kind] or "Unknown type" }
    local function say(word) words[#words + 1] = word end
    local function say_name(field) say(values[field] and NAMES[field][values[field]]) end
    say_name("pds.ctl_type")
    say_name("pds.nack_code")
    say(values["ses.opcode"] and packet.opcodes[values["ses.opcode"]])
    say_name("ses.atomic_opcode")
    say_name("ses.atomic_datatype")
    say_name("ses.return_code")
    say(values["ses.list"] == 1 and "OVERFLOW" or nil)
    for _, field in ipairs({ "pds.psn", "pds.cack_psn", "pds.nack_psn", "pds.pkt_id", "ses.sync_group", "ses.sync_count",
        "tss.sdi", "tss.counter" }) do
        say(values[field] and field:sub(5) .. "=" .. tostring(values[field]):gsub("%.0$", ""))
    end
    say(values["fragment.id"] and string.format("id=%d index=%d", values["fragment.id"], values["fragment.index"]))
    if (packet.messages or 0) > 1 then say(string.format("messages=%d", packet.messages)) end
    if (packet.rest or 0) > 0 then say(string.format("len=%d", packet.rest)) end
    for _, flag in ipairs({ "syn", "retx", "ar", "m" }) do
        if values["pds." .. flag] == 1 then say("[" .. flag .. "]") end
    end
    if packet.trimmed then say("[trimmed]") end
    return table.concat(words, " ")
end

local function begin_packet(tvb, pinfo, root)
    pinfo.cols.protocol = "UET"
    local cut = tvb:len() < tvb:reported_len()
    return { tvb = tvb, tree = root:add(uet, tvb()), values = {}, bit = 0, limit = tvb:len(), partial = cut }
end

local function note_trimming(packet, dscp)
    packet.trimmed = dscp == uet.prefs.trimmed_dscp or dscp == uet.prefs.last_hop_dscp
    packet.partial = packet.partial or packet.trimmed -- either way, the trailer is gone
    if packet.trimmed then packet.tree:add_proto_expert_info(experts.trimmed) end
end

local function read_body(packet, pinfo, covered, from)
    local start = math.floor(packet.bit / 8)
    if start == packet.tvb:len() then return packet.tree:add_proto_expert_info(experts.cut) end
    local kind = packet.tvb(start, 1):bitfield(0, 5)
    if kind == TSS_TYPE then read_secured(packet) else read_plain(packet, kind, covered, from) end
    pinfo.cols.info = summary(packet, kind)
end

local ROCE_PORT, CNP_OPCODE, CNP_BYTES = 4791, 0x81, 32

local function dissect(tvb, pinfo, root, over_udp)
    -- An extension: a CNP for a socket of the kernel's comes to UET's own port.
    if over_udp and tvb:len() == CNP_BYTES and tvb(0, 1):uint() == CNP_OPCODE then
        return DissectorTable.get("udp.port"):try(ROCE_PORT, tvb, pinfo, root)
    end
    local packet = begin_packet(tvb, pinfo, root)
    local covered = read_envelope(packet, over_udp)
    note_trimming(packet, packet.values["ip.dscp"])
    if over_udp or read_header(packet, "Entropy", ENTROPY) then read_body(packet, pinfo, covered, 0) end
    return tvb:len()
end

function uet.dissector(tvb, pinfo, root)
    return dissect(tvb, pinfo, root, pinfo.match_uint ~= uet.prefs.ip_protocol or pinfo.dst_port == uet.prefs.udp_port)
end

-- An extension: further processes at one address take the UDP ports after UET's, which other protocols use too. A CRC
-- proves that a port is UET's. For a frame that has none to check, the sign is that UET leaves the UDP checksum zero.
local slots = Proto("uet_slots", "Ultra Ethernet Transport on further UDP ports")
local FURTHER_PORTS = 504
local proven, displaced = {}, {}
function slots.init() proven = {} end

local function is_for_slot(tvb, pinfo)
    if pinfo.dst_port ~= pinfo.match_uint or tvb:len() < 8 then return false end
    local slot = tostring(pinfo.net_dst) .. " " .. pinfo.dst_port
    if proven[slot] then return true end
    local kind = tvb(0, 1):bitfield(0, 5)
    if not NAMES["pds.type"][kind] then return false end
    local _, class, covered = find_envelope(true)
    local dscp = math.floor(class / 4)
    if not uet.prefs.crc or kind == TSS_TYPE or is_bare_fragment(tvb, 0) or tvb:len() < tvb:reported_len()
        or dscp == uet.prefs.trimmed_dscp or dscp == uet.prefs.last_hop_dscp then
        return innermost("udp.checksum").value == 0
    end
    local crc_at = tvb:len() - CRC_BYTES
    proven[slot] = crc32c(covered .. tvb:raw(0, crc_at)) == tvb(crc_at):uint()
    return proven[slot]
end

function slots.dissector(tvb, pinfo, root)
    if is_for_slot(tvb, pinfo) then return dissect(tvb, pinfo, root, true) end
    local other = displaced[pinfo.match_uint]
    if not other then return 0 end
    -- A malformed packet is shown as such, and then raises an error that is not ours.
    local whole, taken = pcall(other.call, other, tvb, pinfo, root)
    return whole and taken or tvb:len()
end

local ufh = Proto("uet_ufh", "Ultra Ethernet Unified Forwarding Header")

-- Wireshark has taken the header for two MAC addresses, so the frame is put together again, without its tags.
function ufh.dissector(rest, pinfo, root)
    local destination, source = innermost("eth.dst"), innermost("eth.src")
    if not destination or bit.band(destination.range(0, 1):uint(), 0x8E) ~= 0x02 then return 0 end
    local bytes = destination.range:bytes() .. source.range:bytes() .. ByteArray.new("e790") .. rest:bytes()
    local packet = begin_packet(bytes:tvb("UFH frame"), pinfo, root)
    packet.over_ufh, packet.partial = true, rest:len() < rest:reported_len()
    read_header(packet, "Forwarding", UFH)
    local is_short = packet.values["ufh.w"] == 1
    local function name_of(address)
        return is_short and string.format("%d", address) or string.format("%d.%d.%d.%d", bit.rshift(address, 24),
            bit.band(bit.rshift(address, 16), 255), bit.band(bit.rshift(address, 8), 255), bit.band(address, 255))
    end
    pinfo.cols.src, pinfo.cols.dst = name_of(packet.values["ufh.source"]), name_of(packet.values["ufh.destination"])

    -- What switches change counts as zero.
    local seventh = is_short and bytes:get_index(6) or bytes:get_index(6) % 16
    local covered = bytes:raw(0, 6) .. string.char(seventh, 0) .. bytes:raw(8, 6)
    local kind = bit.rshift(bytes:get_index(1), 3)
    if not is_short then note_trimming(packet, packet.values["ufh.dscp"]) end
    if bytes:len() < 20 + CRC_BYTES then
        packet.tree:add_proto_expert_info(experts.cut)
    elseif is_short and (kind == RODL_TYPE or kind == ACK_TYPE) then
        read_short(packet, kind, covered)
        pinfo.cols.info = summary(packet, kind)
    else
        if is_short then packet.bit = 16 * 8 else read_header(packet, "Entropy", UFH_ENTROPY) end
        read_body(packet, pinfo, covered, 14)
    end
    return rest:len()
end

local csig = Proto("uet_csig", "Congestion Signaling")
local ethertypes = DissectorTable.get("ethertype")

function csig.dissector(tvb, pinfo, root)
    local is_wide = pinfo.match_uint == WIDE_TPID
    local size = is_wide and 6 or 2
    if tvb:len() <= size + 2 then return 0 end
    local tag = { tvb = tvb, values = {}, bit = 0, limit = size }
    local tree = root:add(csig, tvb(0, size + 2))
    tree:add(fields["csig.wide"], is_wide and 1 or 0):set_generated()
    read(tag, TAGS[pinfo.match_uint], tree)
    local ethertype = tvb(size, 2):uint()
    -- A malformed packet inside is shown as such, and then raises an error that is not ours.
    if not TAGS[ethertype] then pcall(ethertypes.try, ethertypes, ethertype, tvb(size + 2):tvb(), pinfo, root) end
    return tvb:len()
end

ethertypes:add(UFH_ETHERTYPE, ufh)
for tpid in pairs(TAGS) do ethertypes:add(tpid, csig) end

local claimed = {}
local function claim_ports()
    local udp = DissectorTable.get("udp.port")
    for port, other in pairs(displaced) do
        if other then udp:add(port, other) else udp:remove(port, slots) end
    end
    displaced = {}
    for name, number in pairs({ ["udp.port"] = uet.prefs.udp_port, ["ip.proto"] = uet.prefs.ip_protocol }) do
        if claimed[name] then DissectorTable.get(name):remove(claimed[name], uet) end
        DissectorTable.get(name):add(number, uet)
        claimed[name] = number
    end
    for port = uet.prefs.udp_port + 1, math.min(uet.prefs.udp_port + FURTHER_PORTS, 65535) do
        displaced[port] = udp:get_dissector(port) or false
        udp:add(port, slots)
    end
end
uet.prefs_changed = claim_ports
claim_ports()
