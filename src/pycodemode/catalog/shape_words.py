"""The vocabulary by which a key is told to be a field's name or data. The lists are model-written."""

# Words that APIs use in the names of fields, in their plain form. None is mainly a name of a person or a product.
FIELD_WORDS = """
a abstract accept access account action activate active activity actor actual add addition additional address admin
after age agent aggregate alert algorithm alias all allow alt altitude amount analysis ancestor and annotation answer
api app application apply approval approve archive area arg argument array article artifact artist ask asset assign
assignee assignment at attachment attempt attendee attr attribute audio audit auth author auto availability available
avatar average avg backup balance base batch bcc before begin bid billing binary bio birth block blob board body book
booking bool boolean border bottom bound box branch brand browser bucket budget buffer build bundle business button
buy by byte cache calendar call callback campaign can cancel candidate capability capacity caption card carrier cart
case catalog category cc cell center certificate change channel chapter char character charge chart chat check
checksum child children choice chunk citation city claim class click client close cloud cluster code col collection
color colour column command comment commit committer company complete completion component condition confidence config
configuration confirm connection console constraint contact container content context continuation contract
contributor control conversation cookie coordinate copy core cost count counter country coupon course cover coverage
cpu create creation creator credential credit currency current cursor custom customer cycle daily dashboard data
database dataset date datetime day db deadline deal debit debug default definition degree delay delete deletion
delivery delta department dependency deploy deployment depth desc description destination detail device diff digest
dimension dir direction directory disable discount discussion disk display distance doc document domain done download
draft driver dst due duplicate duration edge edit editor effective elapsed element email embedding emoji employee
empty enable encoding end endpoint engine entity entry enum env environment episode err error estimate etag event
example exception exclude execution exist exit expect expense expiration expire expiry export expression extension
external extra facet factor fail failure false family favorite feature fee feed field file filename filter final
finding finish first fix flag flight float flow folder follow follower font footer for forecast fork form format
formula forward found frame free frequency from full function gender general genre geo geometry get global goal grade
graph gross group guest guid handle has hash head header heading headline health height help hidden high highlight
hint history hit home homepage host hostname hour hourly href html http humidity icon id identifier identity image
import in incident include incomplete index info initial inner input insert insertion instance instruction int integer
integration interface internal interval invalid inventory invoice ip is isbn iso issue issuer item job join json key
keyword kind label lang language large last lat latency latest latitude layer layout lead leaf left legacy len length
level library license like limit line link list listing live lng load local locale location lock log login logo lon
long longitude low mail main major manager map margin markdown market match max maximum mean measure media median
medium meeting member membership memo memory mention menu merchant merge message meta metadata method metric middle
milestone mime min minimum minor minute missing mobile mode model modify module monitor month monthly more ms msg name
namespace native nest net network new next no node normal not note notice notification now null num number object
observation of off offer offset ok old on online only op open operation operator option optional or order org
organization organizer origin original os other out outcome outer output overview own owner package page pagination
paid paper paragraph param parameter parent parse part partial participant partition party pass password past patch
path pattern pay payload payment peak pending people per percent percentage period permalink permission person phase
phone photo picture pid pin pipeline place plain plan platform play player plugin pod point policy pool population
port portfolio position post postal postcode power pr precipitation precision prediction preference prefix pressure
prev preview previous price primary priority private probability problem process product profile profit progress
project prompt prop property protect protocol provider public publish publisher pull purchase push qty quality
quantity query question queue quota quote radius range rank rate rating ratio raw reaction read readme ready real
reason receipt receive recent recipe recipient recommendation record redirect ref reference refresh refund region
register relate relation relationship release relevance remaining reminder remote remove rename repeat reply repo
report reporter repository request require reservation reset resolution resolve resource response result retry return
revenue review reviewer revision right risk role room root route row rule run runtime salary sale sample save scale
schedule schema scheme scope score screen screenshot script search season seat sec second secondary secret section
sector security seed segment select self sell seller send sender sensor sent sentence sentiment sequence serial series
server service session set setting severity sha shape share sheet ship shipment short show side sign signal signature
since site size skill skip sku slide slot slug small snapshot snippet sort source space span spec speed split sprint
sql src ssh stack stage standard star start stat state statement station statistic status stderr stdout step stock
stop storage store story str strategy stream street string structure student style sub subject submit subscriber
subscription subtitle subtotal succeed success suffix suggestion sum summary supplier support symbol sync system tab
table tag target task tax team temp temperature template tenant term test text theme thread threshold thumbnail ticker
ticket tier time timeline timeout timestamp timezone title to today todo token tool top topic total trace track trade
transaction transcript transfer translation tree trend trigger trip true truncate ts ttl turn type tz uid unique unit
unknown unread until up update upload uptime uri url usage use user username utc uuid val valid validation value
variable variant vendor verify version video view viewer visibility visible visit volume vote wait wallet warehouse
warn warning watcher weather web webhook website week weekly weight width wind window with word work worker workflow
workspace write x xml y year yes z zip zone
"""

# A name that ends, or starts, with one of these is a field's whatever its other words are.
LAST_WORDS = "at by count date id ids kind ms name pct seconds size status time total type uri url"
FIRST_WORDS = "avg can has is max min n num total"

# Field words that, after a dot, end the name of a file or a host.
DOTTED_ENDINGS = "app cloud config db doc env html in info internal json link local lock log net org sql test xml zip"

# Terms in which digits are part of the word.
NUMBERED = "base64 e164 i18n ipv4 ipv6 iso2 iso3 md5 oauth2 p50 p75 p90 p95 p99 s3 sha1 sha256 sha512 utf8 x509"

# Common names of people that are no ordinary word, for maps whose structure does not give them away.
PERSONAL_NAMES = """
aaron abdul adam adrian ahmed aisha alan albert alex alexander ali alice alicia amanda amir amit amy ana andre andrea
andrew andy angela ann anna anne anthony antonio arjun arthur ashley barbara ben benjamin beth betty bob bobby brian
bruce carl carla carlos carmen carol caroline catherine charles charlie charlotte chen chloe chris christian christine
christopher claire cynthia dan dana daniel dave david deborah dennis diana diego dmitri doe donald donna dorothy
douglas edward elena elizabeth emily emma eric erin ethan eva eve fatima felix fernando fiona francis francisco frank
fred gabriel garcia gary george giulia greg hannah hans harry hassan heidi helen henry hiroshi hugo ian igor isabel
isabella ivan jack jacob james jane janet jason javier jean jeff jeffrey jennifer jenny jeremy jerry jessica jim joe
john johnson jonathan jones jorge jose joseph josh joshua juan judy julia julie justin karen kate katherine keith
kelly ken kenji kenneth kevin kim kumar kyle larry lars laura lauren lee lena leo liam linda lisa liu lucas lucy luis
luke mallory manuel marco marcus margaret maria marie mario martha martin mary matt matthew maya megan mei melissa mia
michael michelle miguel mike mohamed mohammed muhammad nancy natalie nathan nguyen nicholas nicole nina noah olga
oliver olivia omar oscar pablo patel patricia patrick paul paula pedro peggy peter philip pierre priya rachel rahul raj
ravi rebecca richard robert roger ronald ruth ryan sam samantha samuel sandra sara sarah scott sean sergei sharon
simon singh smith sofia sophia sophie stefan stephanie stephen steve steven susan thomas tim timothy tina tom tony
trent tyler victor victoria vincent walter wang wei wendy william williams yuki zhang zoe
"""
